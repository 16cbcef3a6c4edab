"""Which episode to fit: a new one that is still shining, or else the brightest."""

from __future__ import annotations

import numpy as np

from broker_module.cleaning.brightest_episode import FADED, confirmed_peak
from broker_module.cleaning.episodes import VALLEY, latest_episode
from broker_module.cleaning.flat import is_flat
from broker_module.cleaning.nights import (
    NIGHT_DAYS,
    REACH_DAYS,
    Night,
    brightest,
    ceiling,
    floor,
    has_detection,
    is_bright,
)
from broker_module.cleaning.outliers import DENIED
from broker_module.cleaning.pauses import RISING, SEASON_DAYS, growth
from broker_module.cleaning.scratch import Scratch
from broker_module.cleaning.stretches import EPISODE_DAYS
from broker_module.compiled import step
from broker_module.photometry import DETECTION_SNR, LIMIT

GONE_NIGHTS = 3  # this many fainter non-detections show that an episode is over
EARLIER_NIGHTS = 8  # the level before an episode is the mean of this many nights in its band
NEW_LIGHT_FACTOR = 2.0  # a new episode is this many times brighter than that level
NEW_LIGHT_SIGMA = 4.5  # and this many errors above it


@step
def choose_episode(nights: np.ndarray, scratch: Scratch) -> tuple[int, int]:
    """The episode's first detection, or -1 if nothing was detected, and where its nights stop."""
    first = latest_episode(nights, scratch)
    stop = len(nights)
    if first <= 0 or not has_detection(nights[:first]):
        return first, stop
    peak = confirmed_peak(nights, scratch)
    if peak < 0 or peak >= first:
        return first, stop
    is_doubtful = _is_denied(nights, first) or _is_residual(nights, peak, first)
    if not is_doubtful and _is_active(nights[first:]) and _is_new_light(nights, first, scratch):
        return first, stop
    stop = peak + _next_rise(nights[peak:])
    first = latest_episode(nights[:stop], scratch)
    while first > peak:
        stop = first
        first = latest_episode(nights[:stop], scratch)
    return first, stop


@step
def _is_active(episode: np.ndarray) -> bool:
    """Whether the source may still be shining at the last exposure."""
    last = len(episode) - 1
    while not (is_bright(episode[last]) or _is_hidden(episode[last])):
        last -= 1
    n_fainter = 0
    for night in episode[last + 1 :]:
        n_fainter += ceiling(night) < episode[last].flux and not night.rejected
    return n_fainter < GONE_NIGHTS and episode[-1].mjd - episode[last].mjd < REACH_DAYS


@step(forceinline=True)
def _is_hidden(night: Night) -> bool:
    """Whether only its template's offset kept a night from being a detection."""
    return night.offset < 0 and night.flux > DETECTION_SNR * night.flux_err and not night.rejected


@step
def _is_new_light(nights: np.ndarray, first: int, scratch: Scratch) -> bool:
    """Whether the episode from `first` on is new light, and not a tail or a shifted template."""
    top = nights[first + brightest(nights[first:])]
    n = 0
    total = 0.0
    for i in range(first - 1, -1, -1):
        night = nights[i]
        if n == EARLIER_NIGHTS or (n and nights[first].mjd - night.mjd > SEASON_DAYS):
            break
        if night.band == top.band and not night.rejected:
            n += 1
            if night.kind != LIMIT:
                total += night.flux
    level = total / max(n, 1)
    stands_out = top.flux > max(NEW_LIGHT_FACTOR * level, level + NEW_LIGHT_SIGMA * top.flux_err)
    return stands_out and not is_flat(nights[first:], scratch)


@step
def _is_denied(nights: np.ndarray, first: int) -> bool:
    """Whether the episode is one image, and another of that night or later is far fainter."""
    lone = nights[first]
    if lone.repeated or has_detection(nights[first + 1 :]):
        return False
    for i in range(len(nights) - 1, -1, -1):
        if nights[i].mjd < lone.mjd - NIGHT_DAYS:
            break
        if not nights[i].rejected and ceiling(nights[i]) < DENIED * lone.flux:
            return True
    return False


@step
def _is_residual(nights: np.ndarray, peak: int, first: int) -> bool:
    """Whether the episode is faint, does not rise, and is like many nights long after `peak`."""
    episode = nights[first:]
    top = episode[brightest(episode)]
    if top.flux > FADED * nights[peak].flux or growth(episode, brightest(episode)) > RISING:
        return False
    n_alike = 0
    for night in nights[peak:first]:
        is_late = night.mjd > nights[peak].mjd + EPISODE_DAYS
        is_alike = night.band == top.band and NEW_LIGHT_FACTOR * floor(night) > top.flux
        n_alike += is_late and is_alike and is_bright(night)
    return n_alike >= EARLIER_NIGHTS


@step
def first_faded(nights: np.ndarray) -> int:
    """The first night after the source has faded from its peak, `nights[0]`."""
    top = nights[0]
    n_faint = 0
    for i in range(1, len(nights)):
        if n_faint == GONE_NIGHTS:
            return i
        if nights[i].band == top.band and not nights[i].rejected:
            n_faint += ceiling(nights[i]) < VALLEY * top.flux
    return len(nights)


@step
def _next_rise(nights: np.ndarray) -> int:
    """The first night that is bright again after the source has faded from `nights[0]`."""
    top = nights[0]
    for i in range(first_faded(nights), len(nights)):
        night = nights[i]
        if is_bright(night) and night.band == top.band and floor(night) > 2 * VALLEY * top.flux:
            return i
    return len(nights)
