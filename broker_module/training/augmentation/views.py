"""An object observed anew: stretched, reddened, fainter, or at the other survey's depth."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from broker_module.model.rainbow import DEFAULT_MODEL
from broker_module.photometry import BANDS, DETECTION_SNR, FLUX_PER_MAG, LIMIT
from broker_module.schema.surveys import SURVEY_NAMED, SurveyEntry
from broker_module.training.peaks import LOG_WAVELENGTH

ZTF_SKY = 5000.0  # nJy: the noise of a typical exposure, 5 sigma at 20.4 mag
RUBIN_SKY = 200.0
DEEP_SKY = ZTF_SKY / 5  # a curve with less noise than this is of a deep survey
UNKNOWN_BAND = len(BANDS)
SAME_BANDS = np.arange(len(BANDS))


def nearest_bands(
    survey: SurveyEntry, stretch: float = 1.0, letters: Sequence[str] = ()
) -> np.ndarray:
    """For each band, redshifted by `stretch`, the nearest of a survey's, if any is near.

    `letters` narrows the choice to some of the survey's bands.
    """
    letters = letters or [band.letter for band in survey.bands]
    numbers = np.array([BANDS.index(survey.band_name(letter)) for letter in letters])
    distance = np.abs(LOG_WAVELENGTH[:, None] + np.log(stretch) - LOG_WAVELENGTH[numbers])
    return np.where(distance.min(axis=1) < 0.12, numbers[distance.argmin(axis=1)], UNKNOWN_BAND)


_ZTF = SURVEY_NAMED["ztf"]
_TO_ZTF = nearest_bands(_ZTF)
_TO_ZTF_MAIN = nearest_bands(_ZTF, letters=_ZTF.main)
TO_RUBIN = {stretch: nearest_bands(SURVEY_NAMED["lsst"], stretch) for stretch in (1.0, 1.25, 1.45)}


class View(NamedTuple):
    """A complete light curve, as it was or might have been observed."""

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
        return self.sky < DEEP_SKY


def reobserved(
    original: View, is_ia: bool, deep: bool, ebv: float, rng: np.random.Generator
) -> View:
    """A similar object, at ZTF's depth or at Rubin's, behind a further `ebv` of dust."""
    view = original._replace(points=original.around_peak())
    view = _varied(view, rng.lognormal(0, 0.03 if is_ia else 0.1), 0.5 if is_ia else 1.0, rng)
    if original.is_deep and not deep:
        gain = rng.uniform(0.7, 1.5) * ZTF_SKY / view.sky
        bands = _TO_ZTF if rng.random() < 0.3 else _TO_ZTF_MAIN
        view = _moved(view, bands, gain)._replace(stretch=np.nan)
    elif not original.is_deep:
        if rng.random() < 0.75:
            view = _moved(view, _TO_ZTF if rng.random() < 0.1 else _TO_ZTF_MAIN, 1.0)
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
    points = _slowed(view, slowing).points
    gain = np.exp(-FLUX_PER_MAG * magnitudes)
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
