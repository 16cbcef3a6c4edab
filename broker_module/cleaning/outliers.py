"""Points that their neighbours contradict: spurious limits, spikes and dips."""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.nights import (
    COMPANY_DAYS,
    NIGHT_DAYS,
    REACH_DAYS,
    YOUNG_DAYS,
    Night,
    age_at,
    ceiling,
    floor,
    in_other_bands,
    is_bright,
    neighbour,
    set_aside,
)
from broker_module.cleaning.reasons import DIP, FALSE_LIMIT, SPIKE
from broker_module.cleaning.scratch import Scratch
from broker_module.compiled import step
from broker_module.photometry import LIMIT

OTHER_BAND = 0.6  # a detection implies at least this fraction of its flux in another band
# The shortest e-folding time of a decline is this fraction of the source's age, up to so many days.
FADE_PER_AGE = 1 / 8
FASTEST_FADE_DAYS = 3.0
FAST_FADE_DAYS = 7.0  # a decline with a shorter e-folding time is a fast one

SPIKE_SIGMA = 3.0  # a spike or a dip must be out of line by this many errors
# A true peak stands above its neighbours by at most this factor, plus the product of the days to
# each over PEAK_DAYS squared.
PEAK_FACTOR = 1.25
PEAK_DAYS = 9.0
CONFIRMED = 0.7  # another band at this fraction of a spike's flux confirms it
DENIED = 0.4  # and one under this fraction denies it, if it was taken in the same night
STEADY_PER_AGE = 1 / 3  # or within this fraction of the source's age
DIP_DEPTH = 0.7  # a night below this fraction of its fainter neighbour's flux is a dip


@step(forceinline=True)
def implied(detection: Night, night: Night) -> float:
    """The least flux that a detection implies in another night's band."""
    return floor(detection) * (1.0 if detection.band == night.band else OTHER_BAND)


@step
def reject_false_limits(nights: np.ndarray) -> None:
    """Reject limits that are deeper than the detections around them allow."""
    before = after = -1
    for i in range(len(nights)):
        night = nights[i]
        if is_bright(night):
            before = i
        if night.kind != LIMIT or night.rejected:
            continue
        while after < len(nights) and (after <= i or not is_bright(nights[after])):
            after += 1
        next_mjd = nights[after].mjd if after < len(nights) else np.inf
        least = 0.0
        if before >= 0 and next_mjd - nights[before].mjd < REACH_DAYS:
            least = min(implied(nights[before], night), implied(nights[after], night))
        elif next_mjd - night.mjd < NIGHT_DAYS:
            least = implied(nights[after], night)
        elif before >= 0 and night.flux < implied(nights[before], night):
            age = max(age_at(nights, before), NIGHT_DAYS)
            fade_days = min(FADE_PER_AGE * age, FASTEST_FADE_DAYS)
            days = max(night.mjd - nights[before].mjd, NIGHT_DAYS)
            least = implied(nights[before], night) * np.exp(-days / fade_days)
        if night.flux < least:
            set_aside(night, FALSE_LIMIT)


@step
def is_real_peak(nights: np.ndarray, i: int) -> bool:
    """Whether a night that stands above its neighbours is borne out by other images."""
    night = nights[i]
    if night.repeated or in_other_bands(nights, i, COMPANY_DAYS) > CONFIRMED * night.flux:
        return True
    return opens_fast_fade(nights, i)


@step
def opens_fast_fade(nights: np.ndarray, i: int) -> bool:
    """Whether a young source fades fast from night `i` on, for as long as it has been followed."""
    night = nights[i]
    second = neighbour(nights, i, 1)
    if second < 0 or not is_bright(night) or nights[second].flux > night.flux:
        return False
    age = age_at(nights, i)
    is_first = age < NIGHT_DAYS
    steady_days = min(max(STEADY_PER_AGE * age, NIGHT_DAYS), COMPANY_DAYS)
    is_denied = 0 < in_other_bands(nights, i, steady_days) < DENIED * night.flux
    if age > YOUNG_DAYS or (is_denied and not is_first):
        return False
    if not is_bright(nights[second]):
        is_only_image = is_first and in_other_bands(nights, i, YOUNG_DAYS) == 0
        return not is_only_image and _is_last_light(nights, i, 0.0)
    third = neighbour(nights, second, 1)
    if third < 0 or not is_bright(nights[third]):
        # One image far above a source that has otherwise brightened shows no fade.
        level = _brightest_until(nights, i)
        is_lone = 0 < level < min(DENIED * night.flux, nights[second].flux)
        return not is_lone and _is_last_light(nights, i, nights[second].flux)
    fade = np.exp((nights[second].mjd - nights[third].mjd) / FAST_FADE_DAYS)
    return nights[third].flux + nights[third].flux_err < fade * nights[second].flux


@step
def _brightest_until(nights: np.ndarray, i: int) -> float:
    """The brightest other detection of night `i`'s date and the YOUNG_DAYS before it, or 0."""
    flux = 0.0
    for k, night in enumerate(nights):
        if k != i and is_bright(night) and -YOUNG_DAYS < night.mjd - nights[i].mjd < NIGHT_DAYS:
            flux = max(flux, night.flux)
    return flux


@step
def _is_last_light(nights: np.ndarray, i: int, level: float) -> bool:
    """Whether the detections above a level of flux end soon after night `i`."""
    for night in nights[i:]:
        days = night.mjd - nights[i].mjd
        if days > REACH_DAYS:
            break
        if days > YOUNG_DAYS and is_bright(night) and night.flux > level:
            return False
    return True


@step
def reject_spikes(nights: np.ndarray, scratch: Scratch) -> None:
    """Reject measurements far above, or far below, both of their neighbours in the band."""
    latest = scratch.band_places
    previous = scratch.places  # for each night, the one before it in its band
    for night in nights:
        latest[night.band] = -1
    for i in range(len(nights)):  # each night is judged when the next in its band comes up
        after = nights[i]
        if after.rejected:
            continue
        k = latest[after.band]
        latest[after.band] = i
        previous[i] = k
        if k < 0 or previous[k] < 0 or nights[k].kind == LIMIT or nights[k].repeated:
            continue
        before = nights[previous[k]]
        night = nights[k]
        lead = night.mjd - before.mjd
        lag = after.mjd - night.mjd
        if max(lead, lag) >= REACH_DAYS:
            continue
        high = max(ceiling(before), ceiling(after))
        low = min(_least(before), _least(after))
        margin = SPIKE_SIGMA * night.flux_err
        if night.flux - margin > high * (PEAK_FACTOR + lead * lag * PEAK_DAYS**-2):
            if not (is_real_peak(nights, k) or _is_followed_by_dip(nights, k, i)):
                set_aside(night, SPIKE)
        elif night.flux + margin < (DIP_DEPTH * low if low > 0 else 2 * low - night.flux_err):
            set_aside(night, DIP)
        if night.rejected:
            previous[i] = previous[k]


@step
def _is_followed_by_dip(nights: np.ndarray, i: int, following: int) -> bool:
    """Whether night `i` stands out only because the next is low, as later nights show."""
    night = nights[i]
    resumed = neighbour(nights, following, 1)
    if resumed < 0 or nights[resumed].kind == LIMIT:
        return False
    company = in_other_bands(nights, following, COMPANY_DAYS)
    return min(nights[resumed].flux, company) > CONFIRMED * night.flux


@step(forceinline=True)
def _least(night: Night) -> float:
    """The lowest flux that a night allows. A limit bounds negative fluxes too."""
    return -night.flux if night.kind == LIMIT else floor(night)
