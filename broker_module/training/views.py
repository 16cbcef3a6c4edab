"""What a broker might have seen of an object: its light curve under other observing conditions.

Each set was observed in one way. Only supernovae have limits in bulk, only TDEs years of forced
flux, and only simulations Rubin's depth. Left so, those accidents would give away the class. So
each object is shown many times over, and how it is shown is drawn alike for every class: fainter,
reddened, at the other survey's depth, with limits, forced fluxes or neither, thinned, found late,
or with a gap over its peak.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from broker_module.model.rainbow import DEFAULT_MODEL
from broker_module.photometry import BANDS, DETECTION, DETECTION_SNR, FLUX_PER_MAG, LIMIT
from broker_module.training.datasets.sample import join
from broker_module.training.peaks import LOG_WAVELENGTH

ZTF_SKY = 5000.0  # nJy: the noise of a typical exposure, 5 sigma at 20.4 mag
RUBIN_SKY = 200.0
UNKNOWN_BAND = len(BANDS)
SAME_BANDS = np.arange(len(BANDS))


def nearest_bands(survey: str, letters: str, stretch: float = 1.0) -> np.ndarray:
    """For each band, redshifted by `stretch`, the nearest of a survey's, if any is near."""
    numbers = np.array([BANDS.index(f"{survey}_{letter}") for letter in letters])
    distance = np.abs(LOG_WAVELENGTH[:, None] + np.log(stretch) - LOG_WAVELENGTH[numbers])
    return np.where(distance.min(axis=1) < 0.12, numbers[distance.argmin(axis=1)], UNKNOWN_BAND)


TO_RUBIN = {stretch: nearest_bands("lsst", "ugrizy", stretch) for stretch in (1.0, 1.25, 1.45)}
_TO_ZTF = [nearest_bands("ztf", letters) for letters in ("gr", "gri")]


class View(NamedTuple):
    points: np.ndarray  # POINT
    peak_mjd: float  # where the peak is not known, the date of the brightest detection
    peak_mag: float  # NaN if unknown
    sky: float  # nJy: the noise of a typical exposure
    stretch: float  # 1 + redshift; NaN if unknown

    def around_peak(self) -> np.ndarray:
        """The points from 250 days before the peak to 750 after."""
        return self.points[np.abs(self.points["mjd"] - self.peak_mjd - 250) < 500]

    @property
    def is_deep(self) -> bool:
        return self.sky < ZTF_SKY / 5


def twin(original: View, is_ia: bool, deep: bool, ebv: float, rng: np.random.Generator) -> View:
    """A similar object, at ZTF's depth or at Rubin's, behind a further `ebv` of dust."""
    view = original._replace(points=original.around_peak())
    view = _varied(view, rng.lognormal(0, 0.03 if is_ia else 0.1), 0.5 if is_ia else 1.0, rng)
    if original.is_deep and not deep:
        gain = rng.uniform(0.7, 1.5) * ZTF_SKY / view.sky
        view = _moved(view, _TO_ZTF[rng.random() < 0.3], gain)._replace(stretch=np.nan)
    elif not original.is_deep:
        if rng.random() < 0.75:
            view = _moved(view, _TO_ZTF[rng.random() < 0.1], 1.0)
        if rng.random() < 0.2 and view.peak_mag < 19.5:
            view = _dimmed(view, rng.uniform(0, min(20 - view.peak_mag, 2.5)), rng)
        if deep:
            stretch = list(TO_RUBIN)[rng.integers(len(TO_RUBIN))]
            gain = np.exp(-FLUX_PER_MAG * rng.uniform(2.5, 5.5))
            view = _moved(_slowed(view, stretch), TO_RUBIN[stretch], gain)
            view = view._replace(stretch=view.stretch * stretch)
        elif rng.random() < 0.04:
            view = _moved(view, SAME_BANDS, np.exp(FLUX_PER_MAG * rng.uniform(0, 3)))
    elif rng.random() < 0.3 and view.peak_mag < 23:
        view = _dimmed(view, rng.uniform(0, 1), rng)
    view = _moved(view, SAME_BANDS, rng.lognormal(0, 0.15))
    return _scaled(view, np.exp(-ebv * DEFAULT_MODEL.extinction[view.points["band"]]))


def _slowed(view: View, stretch: float) -> View:
    points = view.points.copy()
    points["mjd"] = view.peak_mjd + (points["mjd"] - view.peak_mjd) * stretch
    return view._replace(points=points)


def _scaled(view: View, gains: np.ndarray) -> View:
    """Each point at its own gain. The maximum changes as the brightest detection does."""
    points = view.points.copy()
    before = (points["flux"] * points["detected"]).max(initial=1e-9)
    gains = np.where(points["kind"] == LIMIT, 1.0, gains)
    points["flux"] *= gains
    points["flux_err"] *= gains
    after = (points["flux"] * points["detected"]).max(initial=1e-9)
    return view._replace(
        points=points, peak_mag=view.peak_mag - np.log(after / before) / FLUX_PER_MAG
    )


def _varied(view: View, stretch: float, variety: float, rng: np.random.Generator) -> View:
    """Slower or faster, redder or bluer, and so in a way that drifts with time."""
    view = _slowed(view, stretch)
    color = LOG_WAVELENGTH[view.points["band"]] - np.log(5500)
    age = np.tanh((view.points["mjd"] - view.peak_mjd) / 30)
    tilt, drift, wings = variety * rng.normal(0, (0.25, 0.15, 0.1))
    return _scaled(view, np.exp((tilt + drift * age) * color + wings * age**2))


def _moved(view: View, bands: np.ndarray, gain: float) -> View:
    """The same signal to noise in other bands, at `gain` times the flux."""
    points = view.points.copy()
    points["band"] = bands[points["band"]]
    points["flux"] *= gain
    points["flux_err"] *= gain
    return view._replace(
        points=points[points["band"] != UNKNOWN_BAND],
        peak_mag=view.peak_mag - np.log(gain) / FLUX_PER_MAG,
        sky=view.sky * gain,
    )


def _dimmed(view: View, magnitudes: float, rng: np.random.Generator) -> View:
    """Farther away under the same sky, so that the faint points are no longer detections."""
    farther = 1 + (view.stretch - 1) * 10 ** (0.2 * magnitudes)
    slowing = min(farther / view.stretch, 1.1) if view.stretch > 1 and not view.is_deep else 1.0
    points, gain = _slowed(view, slowing).points, np.exp(-FLUX_PER_MAG * magnitudes)
    sky = np.minimum(points["flux_err"], view.sky * rng.lognormal(0, 0.3, len(points)))
    noise = sky * np.sqrt(1 - gain**2)
    measured = points["kind"] != LIMIT
    points["flux"][measured] = rng.normal(gain * points["flux"], noise)[measured]
    points["flux_err"][measured] = np.hypot(gain * points["flux_err"], noise)[measured]
    threshold = rng.uniform(3.5, DETECTION_SNR)
    points["detected"] &= np.abs(points["flux"]) > threshold * points["flux_err"]
    return view._replace(
        points=points, peak_mag=view.peak_mag + magnitudes, stretch=view.stretch * slowing
    )


def steady(view: View, variable: bool, rng: np.random.Generator) -> View:
    """No transient, on the nights of one: a constant source, or a damped random walk."""
    points = view.points.copy()
    if not len(points):
        return view
    sky = np.minimum(points["flux_err"], view.sky * rng.lognormal(0, 0.3, len(points)))
    level = view.sky * np.exp(rng.uniform(np.log(4), np.log(60 if variable else 600)))
    if not variable and rng.random() < 0.1:
        level *= rng.uniform(1, 20)
    days = points["mjd"] - points["mjd"][0]
    wander = np.zeros(len(points))
    if variable:
        periods = np.exp(rng.uniform(np.log(8), np.log(1500), 12))
        waves = np.sin(2 * np.pi * (days[:, None] / periods + rng.random(12)))
        wander = waves @ np.sqrt(periods / periods.sum()) * rng.lognormal(np.log(0.45), 0.5)
    tilt = rng.normal(-0.2, 0.6) if variable else rng.normal(0.5, 1.3)
    flux = level * (1 + wander) * np.exp(tilt * (LOG_WAVELENGTH[points["band"]] - np.log(6000)))
    points["flux_err"] = np.hypot(sky, rng.uniform(0.003, 0.05) * flux)
    scatter = np.hypot(rng.uniform(0.8, 1.4) * points["flux_err"], rng.exponential(0.02) * flux)
    points["flux"], points["kind"] = rng.normal(flux, scatter), DETECTION
    points["detected"] = np.abs(points["flux"]) > DETECTION_SNR * points["flux_err"]
    return View(points, points["mjd"][points["flux"].argmax()], np.nan, view.sky, np.nan)


def spoiled(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The curve with a few wild points, added or in place of good ones, or with false limits."""
    found = np.flatnonzero(points["detected"])
    if not len(found):
        return points
    luck = rng.random()
    places = rng.choice(found, 3 if luck < 0.2 else 1 + len(found) // 20)
    bad, faintest = points[places], np.abs(points["flux"][found]).min()
    if luck < 0.2:
        bad["mjd"], bad["kind"], bad["detected"] = bad["mjd"][0] + np.arange(3) + 0.5, LIMIT, False
        bad["flux"] = faintest * rng.uniform(0.3, 1)
        bad["flux_err"] = bad["flux"] / DETECTION_SNR
    elif luck < 0.3:  # bad subtractions of the host, long before
        bad["mjd"] = points["mjd"][0] - rng.uniform(40, 700, len(bad))
        bad["flux"], bad["flux_err"] = faintest * rng.choice([-1, 1], len(bad)), faintest / 6
    else:
        bad["flux"] *= np.exp(rng.uniform(0.5, 2.3, len(bad)) * rng.choice([-1, 1], len(bad)))
        bad["mjd"] += rng.uniform(-2, 2, len(bad)) * (luck < 0.7)
    kept = points if luck < 0.7 else np.delete(points, places)
    both = join([kept, bad[bad["mjd"] <= points["mjd"][-1]]]).points
    return both[np.argsort(both["mjd"], kind="stable")]
