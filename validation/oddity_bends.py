"""Ways to make a real supernova odd, and faults that must not. Each returns a changed `Source`."""

import numpy as np

from broker_module.photometry import DETECTION_SNR, FLUX_PER_MAG, LIMIT
from broker_module.schema.fields import REDSHIFT_ORIGINS
from broker_module.training.cuts import detections_of, pivot_of
from validation.fast_surveys import WAVELENGTHS


def detections(source):
    """The places of the transient's own detections."""
    return detections_of(source.points, pivot_of(source.points, np.nan))


def _phases(source):
    return source.points["mjd"] - pivot_of(source.points, np.nan)


def _blueness(source):
    """About 1/2 in g and -1/2 in r."""
    return np.log(5500 / WAVELENGTHS[source.points["band"]]) / 0.28


def _phase_in_the_fall(source, rng):
    """That of a detection 10 to 50 days after the peak, or else of the last."""
    phases = _phases(source)[detections(source)]
    falling = phases[(phases > 10) & (phases < 50)]
    return rng.choice(falling) if len(falling) else phases[-1]


def _brightened(source, mags, rng):
    """What is brightened keeps its signal to noise. What is dimmed sinks into the same noise."""
    points = source.points.copy()
    seen = points["detected"].copy()
    gain = np.where(seen, np.exp(FLUX_PER_MAG * mags), 1.0)
    sky = np.minimum(points["flux_err"], points["flux_err"][seen].min())
    noise = sky * np.sqrt(np.maximum(1 - gain**2, 0))
    points["flux"] = rng.normal(gain * points["flux"], noise)
    points["flux_err"] = np.hypot(gain * points["flux_err"], noise)
    lost = seen & (gain < 1) & (points["flux"] < 3 * points["flux_err"])
    points["detected"][lost] = False
    points["kind"][lost] = LIMIT
    points["flux"][lost] = DETECTION_SNR * points["flux_err"][lost]
    return source._replace(points=points)


def _retimed(source, pace):
    points = source.points.copy()
    points["mjd"] += _phases(source) * (1 / pace - 1)
    return source._replace(points=points[np.argsort(points["mjd"], kind="stable")])


def _at_redshift(source, factor, relative_error=np.nan, origin="user"):
    place = source.place.copy()
    place["redshift"] *= factor
    place["redshift_err"] = relative_error * place["redshift"]
    place["redshift_origin"] = REDSHIFT_ORIGINS.index(origin)
    return source._replace(place=place)


def bump(source, rng):
    days = _phases(source) - _phase_in_the_fall(source, rng)
    return _brightened(source, np.exp(-0.5 * (days / 4) ** 2), rng)


def tinted(source, rng):
    return _brightened(source, rng.choice([-0.9, 0.9]) * _blueness(source), rng)


def dip(source, rng):
    days = _phases(source) - _phase_in_the_fall(source, rng)
    return _brightened(source, -1.2 * np.exp(-0.5 * (days / 4) ** 2), rng)


def waves(source, rng):
    cycles = _phases(source) / rng.uniform(10, 20) + rng.random()
    return _brightened(source, 0.4 * np.sin(2 * np.pi * cycles), rng)


def heating(source, rng):
    return _brightened(source, np.clip(0.05 * _phases(source), 0, 1.5) * _blueness(source), rng)


def cliff(source, rng):
    days = _phases(source) - _phase_in_the_fall(source, rng) + 8
    return _brightened(source, -0.2 * np.maximum(days, 0), rng)


def echo(source, rng):
    points = source.points
    added = np.zeros(len(points))
    found = points[detections(source)]
    for band in np.unique(found["band"]):
        own = found[found["band"] == band]
        rows = points["band"] == band
        added[rows] = np.interp(points["mjd"][rows] - 25, own["mjd"], own["flux"], left=0)
    return _brightened(source, np.log1p(added / abs(points["flux"])) / FLUX_PER_MAG, rng)


def _wild(source, place, rng):
    points = source.points.copy()
    factor = rng.uniform(2, 6) ** rng.choice([-1, 1])
    points["flux"][place] *= factor
    points["flux_err"][place] *= min(factor, 1)
    return source._replace(points=points)


def bad_subtractions(source, rng):
    """Three faint detections of the host, months before."""
    found = source.points[detections(source)]
    strays = found[found["flux"].argmin()].repeat(3)
    strays["mjd"] = np.sort(source.points["mjd"][0] - rng.uniform(40, 300, 3))
    points = np.zeros(len(strays) + len(source.points), strays.dtype)
    points[:3] = strays
    points[3:] = source.points
    return source._replace(points=points)


def thinned(source, rng):
    dropped = rng.permutation(detections(source))[4:]
    return source._replace(points=np.delete(source.points, dropped))


# The traits and their combination were chosen while looking at these,
BENDS = {
    "A bump of 1 mag, 9 days wide": bump,
    "Bluer or redder by 0.9 mag": tinted,
    "Three times as fast": lambda source, rng: _retimed(source, 3),
    "Backwards in time": lambda source, rng: _retimed(source, -1),
    "Four times as far, as if lensed": lambda source, rng: _at_redshift(source, 4),
}
# and without ever looking at these.
FRESH_BENDS = {
    "A dip of 1.2 mag, 9 days wide": dip,
    "Waves of 0.4 mag, every 10 to 20 days": waves,
    "Turning bluer by 0.05 mag a day": heating,
    "A sudden fall of 0.2 mag a day": cliff,
    "A second copy, 25 days later": echo,
    "Three times as slow": lambda source, rng: _retimed(source, 1 / 3),
}
FAULTS = {
    "One point 2 to 6 times off": lambda s, rng: _wild(s, rng.choice(detections(s)), rng),
    "The latest point so": lambda source, rng: _wild(source, detections(source)[-1], rng),
    "Three bad subtractions, months before": bad_subtractions,
    "Only four detections": thinned,
    "A redshift 4 times too high, ± 20%": lambda source, rng: _at_redshift(source, 4, 0.2),
    "The wrong host, 4 times as far": lambda s, rng: _at_redshift(s, 4, 0.001, "host"),
}
