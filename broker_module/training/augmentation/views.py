"""An object observed anew: stretched, reddened, fainter, or at the other survey's depth."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from broker_module.model.cosmology import distance_modulus, redshift_of_modulus
from broker_module.model.rainbow import DEFAULT_MODEL
from broker_module.photometry import BANDS, DETECTION_SNR, FLUX_PER_MAG, LIMIT, mag_of
from broker_module.schema.surveys import SURVEY_NAMED
from broker_module.training.peaks import LOG_WAVELENGTH

ZTF_SKY = 5000.0  # nJy: the noise of a typical exposure, 5 sigma at 20.4 mag
RUBIN_SKY = 200.0
DEEP_SKY = ZTF_SKY / 5  # a curve with less noise than this is of a deep survey
UNKNOWN_BAND = len(BANDS)


@cache
def nearest_bands(
    survey_name: str, stretch: float = 1.0, letters: tuple[str, ...] = ()
) -> np.ndarray:
    """For each band, redshifted by `stretch`, the nearest of a survey's, if any is near.

    `letters` narrows the choice to some of the survey's bands.
    """
    survey = SURVEY_NAMED[survey_name]
    letters = letters or tuple(band.letter for band in survey.bands)
    numbers = np.array([BANDS.index(survey.band_name(letter)) for letter in letters])
    distance = np.abs(LOG_WAVELENGTH[:, None] + np.log(stretch) - LOG_WAVELENGTH[numbers])
    return np.where(distance.min(axis=1) < 0.12, numbers[distance.argmin(axis=1)], UNKNOWN_BAND)


_ZTF_MAIN = tuple(SURVEY_NAMED["ztf"].main)
TO_RUBIN = nearest_bands("lsst")

NEARER_SHARE = 0.07  # of the views at ZTF's depth: the nearest sources are few, and matter most
FARTHER_SHARE = 0.2
BRIGHTEST_MAG = 10.5
# Counts of sources grow fourfold with each magnitude, so most peak this little above the limit.
FLUX_LIMITED_MAG = 0.72
GREATEST_SHIFT = 1.5  # of wavelengths, by a move to another distance; the bands reach no further


class View(NamedTuple):
    """A complete light curve, as it was or might have been observed."""

    points: np.ndarray  # POINT
    peak_mjd: float  # where the peak is not known, the date of the brightest detection
    peak_mag: float  # NaN if unknown
    sky: float  # nJy: the noise of a typical exposure
    redshift: float  # NaN if unknown, and for a star

    def around_peak(self) -> np.ndarray:
        """The points from 250 days before the peak to 750 after."""
        return self.points[np.abs(self.points["mjd"] - self.peak_mjd - 250) < 500]

    @property
    def is_deep(self) -> bool:
        return self.sky < DEEP_SKY

    @property
    def depth(self) -> float:
        """The limiting magnitude of a typical exposure."""
        return mag_of(DETECTION_SNR * self.sky)

    @property
    def brightest_mag(self) -> float:
        """That of the peak or, where that is not known, of the brightest detection."""
        if np.isfinite(self.peak_mag):
            return self.peak_mag
        return mag_of((self.points["flux"] * self.points["detected"]).max(initial=1e-9))


def reobserved(
    original: View, is_ia: bool, deep: bool, faint: bool, ebv: float, rng: np.random.Generator
) -> View:
    """A similar object, at ZTF's depth or at Rubin's, behind a further `ebv` of dust.

    If `faint`, it is as faint as the sources of a real stream, and not as those with a spectrum.
    """
    view = original._replace(points=original.around_peak())
    view = _varied(view, is_ia, rng)
    draw = rng.random()
    if faint:
        view = _dimmed(view, flux_limited_mag(view.depth, rng) - view.brightest_mag, rng)
    elif draw < FARTHER_SHARE:
        view = _dimmed(view, rng.random() * min(view.depth - 0.4 - view.brightest_mag, 2.5), rng)

    letters = () if rng.random() < (0.3 if original.is_deep else 0.1) else _ZTF_MAIN
    if original.is_deep and not deep:
        sky = rng.uniform(0.7, 1.5) * ZTF_SKY
        view = _moved(view, mag_of(sky) - mag_of(view.sky), "ztf", letters)
    elif deep and not original.is_deep:
        view = _moved(view, rng.uniform(2.5, 5.5), "lsst")
    elif not deep and rng.random() < 0.75:
        view = _moved(view, 0.0, "ztf", letters)
    magnitudes = rng.normal(0, 0.16)
    if draw > 1 - NEARER_SHARE and not (deep or faint):
        magnitudes -= rng.random() * max(view.brightest_mag - BRIGHTEST_MAG, 0)
    view = _moved(view, magnitudes)
    return _scaled(view, np.exp(-ebv * DEFAULT_MODEL.extinction[view.points["band"]]))


def flux_limited_mag(depth: float, rng: np.random.Generator) -> float:
    """The peak magnitude of a source, of all that a survey of this depth detects."""
    return depth - rng.exponential(FLUX_LIMITED_MAG)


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


def _varied(view: View, is_ia: bool, rng: np.random.Generator) -> View:
    """More or less luminous, slower or faster, redder or bluer. SNe Ia vary the least."""
    view = _slowed(view, rng.lognormal(0, 0.03 if is_ia else 0.1))
    color = LOG_WAVELENGTH[view.points["band"]] - np.log(5500)
    age = np.tanh((view.points["mjd"] - view.peak_mjd) / 30)
    tilt, drift, wings = (0.5 if is_ia else 1.0) * rng.normal(0, (0.25, 0.15, 0.1))
    luminosity = rng.normal(0, 0.04 if is_ia else 0.18)
    return _scaled(view, np.exp(luminosity + (tilt + drift * age) * color + wings * age**2))


def _redshifted(view: View, magnitudes: float) -> tuple[View, float]:
    """The view with the redshift and the pace of one so much fainter, and by what it is slowed."""
    if not view.redshift > 0:
        return view._replace(points=view.points.copy(), peak_mag=view.peak_mag + magnitudes), 1.0
    redshift = redshift_of_modulus(distance_modulus(view.redshift) + magnitudes)
    stretch = min((1 + redshift) / (1 + view.redshift), GREATEST_SHIFT)
    view = _slowed(view, stretch)
    return view._replace(redshift=redshift, peak_mag=view.peak_mag + magnitudes), stretch


def _moved(view: View, magnitudes: float, survey: str = "", letters: tuple[str, ...] = ()) -> View:
    """Fainter by `magnitudes` at the same signal to noise, and in the bands of any `survey`."""
    view, stretch = _redshifted(view, magnitudes)
    points = view.points
    gain = np.exp(-FLUX_PER_MAG * magnitudes)
    points["flux"] *= gain
    points["flux_err"] *= gain
    if survey:
        points["band"] = nearest_bands(survey, round(stretch, 2), letters)[points["band"]]
    return view._replace(points=points[points["band"] != UNKNOWN_BAND], sky=view.sky * gain)


def _dimmed(view: View, magnitudes: float, rng: np.random.Generator) -> View:
    """Farther away under the same sky, so that the faint points are no longer detections."""
    if magnitudes <= 0:
        return view
    view, _ = _redshifted(view, magnitudes)
    points = view.points
    gain = np.exp(-FLUX_PER_MAG * magnitudes)
    sky = np.minimum(points["flux_err"], view.sky * rng.lognormal(0, 0.3, len(points)))
    noise = sky * np.sqrt(1 - gain**2)
    measured = points["kind"] != LIMIT
    points["flux"][measured] = rng.normal(gain * points["flux"], noise)[measured]
    points["flux_err"][measured] = np.hypot(gain * points["flux_err"], noise)[measured]
    points["detected"] &= np.abs(points["flux"]) > detection_threshold(rng) * points["flux_err"]
    return view


def detection_threshold(rng: np.random.Generator) -> float:
    """The signal to noise from which a point counts as detected. Alerts' histories go under 5."""
    return rng.uniform(3.5, DETECTION_SNR)
