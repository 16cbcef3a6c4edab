"""Whether an alert is of a solar-system object: a known one is near, and the source is new."""

from __future__ import annotations

import numpy as np

from broker_module.alerts.batch import PUBLIC
from broker_module.alerts.conversion import Raw
from broker_module.photometry import DETECTION, mag_of

# How far from ZTF's detection its ephemeris may put the asteroid, arcsec. Ephemerides drift: in
# 2026, a fifth of the asteroids lay beyond NEAR. ZTF looks no farther than SEARCHED.
ON_TOP = 1.5
NEAR = 12.0
SEARCHED = 30.0
MAG_TOLERANCE = 1.5  # between the predicted V magnitude and the measured one
FEW_DETECTIONS = 5  # asteroids and noise can add up to this many at one place
NIGHT_DAYS = 0.5
LINGERING_DAYS = 3.0  # even an asteroid that is turning round has moved on by then


def seen_before(
    raw: Raw, rows: np.ndarray, beside_asteroid: np.ndarray | bool = False
) -> np.ndarray:
    """For each alert, whether its history has a detection that no asteroid can account for."""
    starts = raw.offsets[:-1]
    counts = np.diff(raw.offsets)
    age = np.repeat(rows["mjd"][starts], counts) - rows["mjd"]
    old_enough = age > np.where(beside_asteroid, LINGERING_DAYS, NIGHT_DAYS)
    detected = (rows["kind"] == DETECTION) & (rows["flux_err"] > 0)
    own = np.repeat(rows["programme"][starts], counts)
    visible = (rows["programme"] == PUBLIC) | (rows["programme"] == own)
    return np.logical_or.reduceat(old_enough & detected & visible, starts)


def ztf_asteroids(raw: Raw, rows: np.ndarray, marked: np.ndarray | bool = False) -> np.ndarray:
    """`marked` are the alerts that their broker takes for known asteroids."""
    heads = raw.heads
    starts = raw.offsets[:-1]
    arcsec = raw.rows["ssdistnr"][starts]
    if not np.any(marked | (arcsec >= 0)):
        return np.zeros(len(heads), bool)
    as_bright = abs(heads["candidate.ssmagnr"] - mag_of(rows["flux"][starts])) <= MAG_TOLERANCE
    matched = marked | _is_within(arcsec, NEAR) | (_is_within(arcsec, SEARCHED) & as_bright)
    # ZTF's own count reaches back further than the alert's 30 days.
    age = raw.rows["jd"][starts] - heads["candidate.jdstarthist"]
    established = (heads["candidate.ndethist"] > FEW_DETECTIONS) & (age > NIGHT_DAYS)
    suspect = _is_within(arcsec, ON_TOP) | (matched & ~established)
    return suspect & ~seen_before(raw, rows, _is_within(raw.rows["ssdistnr"], SEARCHED))


def _is_within(arcsec: np.ndarray, radius: float) -> np.ndarray:
    return (arcsec >= 0) & (arcsec <= radius)  # -999 says that there is no asteroid
