"""What a broker might have seen of an object: its light curve under other observing conditions.

Each set was observed in one way. BTS has no limits and only bright objects; only the simulations
have forced photometry or Rubin's depth. Left so, those accidents would give away the class. So each
object is shown many times over: fainter, at the other survey's depth, with and without limits,
thinned, found late, or with a gap over its peak.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from broker_module.photometry import (
    AB_ZERO_POINT,
    BANDS,
    DETECTION,
    DETECTION_SNR,
    FORCED,
    LIMIT,
    POINT,
)
from broker_module.training.peaks import LOG_WAVELENGTH
from broker_module.training.sample import join

ZTF_SKY = 5000.0  # nJy: the noise of a typical exposure, 5 sigma at 20.4 mag
RUBIN_SKY = 200.0
_IA_RISE = 17.5  # rest-frame days from first light to B maximum

_IS_RUBIN = np.array([name.startswith("lsst") for name in BANDS])


def _renaming(survey: str, old: str, new: str) -> np.ndarray:
    """Each band's number after letters `old` become the survey's `new`; others become unknown."""
    numbers = {letter: BANDS.index(f"{survey}_{to}") for letter, to in zip(old, new)}
    return np.array([numbers.get(name[-1], len(BANDS)) for name in BANDS], np.uint8)


_TO_RUBIN = _renaming("lsst", "ubgcvwroizy", "ugggrrriizy")
_TO_RUBIN_REDSHIFTED = [_renaming("lsst", "ubgcroi", to) for to in ("grriizz", "grrizzy")]
_TO_ZTF = _renaming("ztf", "gri", "gri")


class View(NamedTuple):
    points: np.ndarray  # POINT
    peak_mjd: float
    peak_mag: float

    def around_peak(self) -> np.ndarray:
        """The points from 250 days before the peak to 350 after."""
        return self.points[np.abs(self.points["mjd"] - self.peak_mjd - 50) < 300]


def random_view(original: View, redshift: float, is_ia: bool, rng: np.random.Generator) -> View:
    """The object as it might also have been observed."""
    points = original.points
    view = original._replace(points=original.around_peak())
    view = _varied(view, rng.lognormal(0, 0.03 if is_ia else 0.15), rng.normal(0, 0.2))
    stretch = 1 + (redshift if redshift > 0 else 0.05)
    style = int(rng.choice([DETECTION, LIMIT, FORCED], p=[0.45, 0.3, 0.25]))

    if _IS_RUBIN[points["band"]].all():
        style = FORCED if rng.random() < 0.6 else style
        if stretch < 1.25 and view.peak_mag > 20.5 and rng.random() < 0.3:
            view = _moved(view, _TO_ZTF, 10 ** (0.4 * (view.peak_mag - rng.uniform(17.5, 20))))
    else:
        joined = rng.random() < 0.08
        if style != DETECTION or joined:
            view = _with_earlier_visits(view, _IA_RISE * stretch if is_ia else None, joined, rng)
        if rng.random() < 0.4 and view.peak_mag < 19.5:
            fainter = rng.uniform(0, min(20 - view.peak_mag, 3))
            farther = 1 + (stretch - 1) * 10 ** (0.2 * fainter)
            view = _dimmed(_varied(view, min(farther / stretch, 1.15), 0), fainter, rng)
        if rng.random() < {DETECTION: 0.12, LIMIT: 0.06, FORCED: 0.24}[style]:
            bands = _TO_RUBIN_REDSHIFTED[rng.integers(2)]
            view = _moved(_varied(view, 1.3, 0), bands, 10 ** (-0.4 * rng.uniform(3, 5.5)))
        elif rng.random() < 0.05:
            view = _moved(view, np.arange(len(BANDS)), 10 ** (0.4 * rng.uniform(0, 2.5)))
    return view._replace(points=_reported(_thinned(view, rng), style))


def spoiled(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The curve with a few wild points, added or in place of good ones, or with false limits."""
    found = np.flatnonzero(points["detected"])
    if not len(found):
        return points
    luck = rng.random()
    places = rng.choice(found, 3 if luck < 0.2 else 1 + len(found) // 20)
    bad = points[places]
    if luck < 0.2:
        bad["mjd"], bad["kind"], bad["detected"] = bad["mjd"][0] + np.arange(3) + 0.5, LIMIT, False
        bad["flux"] = points["flux"][found].min() * rng.uniform(0.3, 1)
        bad["flux_err"] = bad["flux"] / DETECTION_SNR
    else:
        bad["flux"] *= np.exp(rng.uniform(0.5, 2.3, len(bad)) * rng.choice([-1, 1], len(bad)))
        bad["mjd"] += rng.uniform(-2, 2, len(bad)) * (luck < 0.7)
    kept = points if luck < 0.7 else np.delete(points, places)
    both = join([kept, bad[bad["mjd"] <= points["mjd"][-1]]]).points
    return both[np.argsort(both["mjd"], kind="stable")]


def _varied(view: View, stretch: float, reddening: float) -> View:
    """A slower or faster twin, its spectrum tilted by wavelength to the power `reddening`."""
    points = view.points.copy()
    points["mjd"] = view.peak_mjd + (points["mjd"] - view.peak_mjd) * stretch
    if len(points):
        color = LOG_WAVELENGTH[points["band"]]
        gain = np.exp(reddening * (color - color[(points["flux"] * points["detected"]).argmax()]))
        points["flux"] *= gain
        points["flux_err"] *= gain
    return view._replace(points=points)


def _moved(view: View, bands: np.ndarray, gain: float) -> View:
    """The same signal to noise in other bands, at `gain` times the flux."""
    points = view.points.copy()
    points["band"] = bands[points["band"]]
    points["flux"] *= gain
    points["flux_err"] *= gain
    return View(
        points[points["band"] < len(BANDS)], view.peak_mjd, view.peak_mag - 2.5 * np.log10(gain)
    )


def _dimmed(view: View, magnitudes: float, rng: np.random.Generator) -> View:
    """Farther away under the same sky, so that the faint points are no longer detections."""
    points, gain = view.points.copy(), 10 ** (-0.4 * magnitudes)
    sky = np.minimum(points["flux_err"], ZTF_SKY * rng.lognormal(0, 0.3, len(points)))
    noise = sky * np.sqrt(1 - gain**2)
    measured = points["kind"] != LIMIT
    points["flux"][measured] = rng.normal(gain * points["flux"], noise)[measured]
    points["flux_err"][measured] = np.hypot(gain * points["flux_err"], noise)[measured]
    points["detected"] &= points["flux"] > rng.uniform(3.5, DETECTION_SNR) * points["flux_err"]
    return View(points, view.peak_mjd, view.peak_mag + magnitudes)


def _with_earlier_visits(
    view: View, rise: float | None, joined: bool, rng: np.random.Generator
) -> View:
    """Add the visits before discovery that the set leaves out.

    The source is taken to have risen as (1 - x^2)^2, x being the fraction of the rise still to
    come. ZTF's visits are kept only if they miss it, as the real ones did; Rubin's may find it.
    """
    points = view.points
    found = points[points["detected"] & (points["mjd"] > view.peak_mjd - 150)]
    if not len(found) or not np.isfinite(view.peak_mag):
        return view
    first, lead = found[0], view.peak_mjd - found["mjd"][0]
    if lead <= 0:
        return view
    level = min(first["flux"] / 10 ** (0.4 * (AB_ZERO_POINT - view.peak_mag)), 0.85)
    rise = (rise or lead / np.sqrt(1 - np.sqrt(max(level, 0)))) * rng.lognormal(0, 0.1)
    rise = lead + max(rise - lead, 1) * rng.lognormal(0, 0.2)

    nights = np.flatnonzero(rng.random(35) < rng.uniform(0.15, 0.7)) + 1.0
    nights += rng.exponential(10) if rng.random() < 0.25 else 0  # bad weather, or the Moon
    ago = np.concatenate([nights, nights[rng.random(len(nights)) < 0.6] + 0.04])
    visits = np.zeros(len(ago), POINT)
    visits["mjd"], visits["kind"] = first["mjd"] - ago, FORCED
    visits["band"] = rng.choice(found["band"], len(ago))
    sky = min(ZTF_SKY, 1.2 * found["flux_err"].min()) * rng.lognormal(0, 0.25)
    visits["flux_err"] = sky * rng.lognormal(0.1, 0.45, len(ago))
    deep = (rng.random(len(ago)) < 0.4) & joined
    shape = (1 - np.minimum((lead + ago) / rise, 1) ** 2) ** 2 / (1 - (lead / rise) ** 2) ** 2
    flux = first["flux"] * shape * rng.lognormal(0, 0.1, len(ago))
    visits["band"][deep] = _TO_RUBIN[visits["band"][deep]]
    visits["flux_err"][deep] = np.hypot(RUBIN_SKY, 0.02 * flux[deep])
    visits["flux"] = rng.normal(flux, visits["flux_err"])
    visits["detected"] = visits["flux"] > DETECTION_SNR * visits["flux_err"]
    points = join([visits[deep | ~visits["detected"]], points]).points
    return view._replace(points=points[np.argsort(points["mjd"], kind="stable")])


def _thinned(view: View, rng: np.random.Generator) -> np.ndarray:
    """Lose nights, a band, the start of the curve or a season."""
    points = view.points
    phase, keep = points["mjd"] - view.peak_mjd, np.ones(len(points), bool)
    if not points["detected"].any():
        return points
    if rng.random() < 0.25:
        night = np.cumsum(np.diff(phase, prepend=phase[0]) > 0.4)
        keep &= (rng.random(night[-1] + 1) < rng.uniform(0.3, 0.9))[night]
    if rng.random() < 0.1:
        keep &= points["band"] != rng.choice(points["band"])
    detections, luck = phase[points["detected"]], rng.random()
    if luck < 0.15:
        keep &= phase > rng.choice(detections) - 0.3
    elif luck < 0.22:
        start = rng.uniform(min(detections[0], 0) - 10, 0)
        keep &= (phase < start) | (phase > start + np.exp(rng.uniform(np.log(10), np.log(150))))
    return points[keep]


def _reported(points: np.ndarray, style: int) -> np.ndarray:
    """Non-detections as forced fluxes, as limits, or not at all."""
    if style == DETECTION:  # the marginal points of a catalogue stay, as they do in YSE's
        marginal = (points["kind"] == DETECTION) & (points["flux"] > 4 * points["flux_err"])
        return points[points["detected"] | marginal]
    points = points.copy()
    missed = ~points["detected"] & (points["kind"] != LIMIT)
    points["kind"][missed] = style
    if style == LIMIT:
        points["flux"][missed] = DETECTION_SNR * points["flux_err"][missed]
    return points
