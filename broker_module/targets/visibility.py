"""How long sources can be observed in what is left of a night, and when best."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from broker_module.targets.nights import Placing
from broker_module.targets.request import Request
from broker_module.targets.times import When


class Visibility(NamedTuple):
    """A Placing in which a source near the Moon has only the time that the Moon is down."""

    hours: np.ndarray
    best_mjd: np.ndarray
    is_moonlit: np.ndarray  # it lies near the Moon, and that leaves it too few hours


def placing_of(directions: np.ndarray, request: Request, when: When) -> Placing:
    """Of these unit vectors, whatever the Moon does."""
    assert when.night
    spans = [when.dark_left] if when.dark_left else []
    return when.night.placing(directions, request.max_airmass, spans)


def visibility_of(directions: np.ndarray, request: Request, when: When) -> Visibility:
    """Of these unit vectors, at `min_moon` or more from a Moon that is up."""
    assert when.night
    night = when.night
    hours, best_mjd = placing_of(directions, request, when)
    is_moonlit = np.zeros(len(directions), bool)
    if request.min_moon and when.dark_left:
        moonless = night.moonless(when.dark_left)
        if moonless != [when.dark_left]:
            near = np.flatnonzero(night.moon_distance(directions, best_mjd) < request.min_moon)
            clear = night.placing(directions[near], request.max_airmass, moonless)
            hours[near] = clear.hours
            best_mjd[near] = clear.best_mjd
            is_moonlit[near] = (clear.hours == 0) | (clear.hours < request.min_hours)
    return Visibility(hours, best_mjd, is_moonlit)
