"""What an observer reads off the photometry, with no fit."""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.exposures import is_detection, is_valid
from broker_module.cleaning.nights import MARGINAL_SNR, NIGHT_DAYS, Night, is_bright
from broker_module.compiled import step
from broker_module.photometry import BANDS, DETECTION_SNR, LIMIT, mag_of
from broker_module.schema.record import FitRecord
from broker_module.schema.surveys import SURVEY_TABLE

COLOR_DAYS = 3.0  # g and r must lie this close
RECENT_DAYS = 30.0  # a rate or colour older than this is not the current one

# The numbers of the bands that stand for g and for r, in every survey that has a colour.
G_BANDS, R_BANDS = zip(
    *(
        [BANDS.index(survey.band_name(letter)) for letter in survey.colour]
        for survey in SURVEY_TABLE
        if survey.colour
    )
)

magnitude = step(mag_of)


@step(forceinline=True)
def depth(night: Night) -> float:
    """The 5-sigma limit that a night sets, or NaN unless it is a non-detection."""
    if night.rejected or night.detected:
        return np.nan
    if night.kind == LIMIT:
        return night.flux
    return DETECTION_SNR * night.flux_err if night.flux < MARGINAL_SNR * night.flux_err else np.nan


@step
def read_off(
    points: np.ndarray, n_bands: int, nights: np.ndarray, first: int, record: FitRecord
) -> None:
    """Fill the record for the episode that begins at `nights[first]`; -1 if there is none."""
    start = -np.inf
    end = np.inf
    if first >= 0:  # a night can be a detection though none of its exposures was called one
        record.first_detection_mjd = nights[first].mjd
        start = nights[first].mjd - NIGHT_DAYS
        end = nights[first].mjd + NIGHT_DAYS
    for point in points:
        if point.mjd > start and is_detection(point) and is_valid(point, n_bands):
            if point.mjd > end:
                break
            if first < 0 or (point.flux > 0 and not point.distrusted):
                record.first_detection_mjd = point.mjd
                break
    for i in range(len(points) - 1, -1, -1):
        if is_detection(points[i]) and is_valid(points[i], n_bands):
            record.mag = magnitude(points[i].flux) if points[i].flux > 0 else np.nan
            record.mag_mjd = points[i].mjd
            record.mag_band = points[i].band
            break
    # A limit of the first detection's own night is far more often false than a sign of youth.
    for i in range(len(nights) - 1, -1, -1):
        if nights[i].mjd < record.first_detection_mjd - NIGHT_DAYS and depth(nights[i]) > 0:
            record.last_limit_mjd = nights[i].mjd
            record.last_limit_mag = magnitude(depth(nights[i]))
            break
    if first >= 0:
        _read_color(nights[first:], record)


@step
def _read_color(nights: np.ndarray, record: FitRecord) -> None:
    """Set g - r and its date, from the latest detections that lie close together."""
    g = r = -1
    for i in range(len(nights) - 1, -1, -1):
        if nights[-1].mjd - nights[i].mjd > RECENT_DAYS:
            break
        if is_bright(nights[i]):
            if nights[i].band in G_BANDS:
                g = i
            elif nights[i].band in R_BANDS:
                r = i
            if g >= 0 and r >= 0 and abs(nights[g].mjd - nights[r].mjd) <= COLOR_DAYS:
                record.color = 2.5 * np.log10(nights[r].flux / nights[g].flux)
                record.color_mjd = (nights[g].mjd + nights[r].mjd) / 2
                return
