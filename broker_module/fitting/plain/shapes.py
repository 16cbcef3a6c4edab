"""The bolometric terms of a plain fit, each with its starts and the time of its peak."""

from __future__ import annotations

import math
from typing import Callable, NamedTuple

from broker_module.fitting.plain.search import BRIGHTEST, CENTRE, FIRST
from broker_module.model.plain_terms import BAZIN, DOUBLEXP, LINEXP, RATIO, SIGMOID
from broker_module.model.terms import Term


class Start(NamedTuple):
    """Where a descent begins. Durations are in units of the curve's width."""

    origin: int
    t0: float  # from the origin
    bolometric: tuple[float, ...]  # the term's parameters
    kelvin: float  # the mean of the early and the late temperature
    ratio: float  # of the early to the late
    t_color: float

    @property
    def temperatures(self) -> dict[str, float]:
        """Every temperature term's parameters, by name."""
        late = 2 * self.kelvin / (1 + self.ratio)
        return {
            "T": self.kelvin,
            RATIO.name: self.ratio,
            "Tmin": late,
            "Tmax": late * self.ratio,
            "t_color": self.t_color,
            "t_delay": 0.0,
        }


class Shape(NamedTuple):
    term: Term
    most_amplitude: float  # in units of the curve's range of flux
    peak_days: Callable[..., float]  # from t0, given the term's parameters
    starts: tuple[Start, ...]
    n_steady: int  # how many of them a constant temperature needs, without baselines
    minuits_start: Start  # about where light-curve begins
    mirrors: bool = False  # see `Plan`


def _bazin_peak(rise: float, fall: float) -> float:
    return math.log(fall / rise) * rise * fall / (rise + fall)


def _doublexp_peak(time1: float, time2: float, p: float) -> float:
    """The peak is at time2 (1 - w), where w exp(w) = p e. Newton's method finds ln(w)."""
    log_w = 1.0
    for _ in range(20):
        log_w -= (math.exp(log_w) + log_w - math.log(p) - 1) / (math.exp(log_w) + 1)
    return time2 * (1 - math.exp(log_w))


# Each start was chosen, from a few hundred, as the one that mended most of the fits that those
# before it left worse than light-curve's. The curves were the training split's.
_BAZIN_STARTS = (
    Start(BRIGHTEST, -0.3, (1, 0.3), 6000, 2, 2),
    Start(BRIGHTEST, 2, (3, 1), 20_000, 1, 1),
    Start(CENTRE, 2, (10, 10), 6000, 1, 0.5),
    Start(BRIGHTEST, 0.3, (0.3, 1), 20_000, 2, 0.5),
)
_SIGMOID_STARTS = (
    Start(BRIGHTEST, -1, (0.3,), 10_000, 2, 2),
    Start(BRIGHTEST, 0, (1,), 20_000, 0.5, 1),
    Start(FIRST, -0.3, (0.3,), 10_000, 10, 1),
    Start(BRIGHTEST, 0.3, (0.3,), 20_000, 0.1, 2),
    Start(CENTRE, 1, (3,), 6000, 1, 0.5),
)
_LINEXP_STARTS = (
    Start(CENTRE, 3, (2,), 10_000, 1, 1),
    Start(BRIGHTEST, 5, (10,), 6000, 10, 5),
    Start(BRIGHTEST, -2, (-4,), 6000, 2, 5),
    Start(CENTRE, 0.45, (0.3,), 10_000, 1, 1),
    Start(CENTRE, 2, (2,), 20_000, 1, 1),
    Start(CENTRE, 6, (4,), 20_000, 1, 1),
    Start(BRIGHTEST, 0.15, (0.3,), 6000, 0.1, 5),
    Start(CENTRE, -3, (-2,), 6000, 0.5, 2),
)
_DOUBLEXP_STARTS = (
    Start(CENTRE, 0, (1, 2, 1), 10_000, 2, 0.5),
    Start(BRIGHTEST, -2, (0.3, 2, 0.1), 10_000, 1, 5),
    Start(CENTRE, 0, (5, 1, 10), 6000, 2, 2),
    Start(CENTRE, 0, (0.3, 2, 0.1), 6000, 10, 2),
)


def _as_light_curve(origin: int, t0: float, *bolometric: float) -> Start:
    return Start(origin, t0, bolometric, kelvin=8500, ratio=10 / 7, t_color=2)


SHAPES = {
    "bazin": Shape(
        term=BAZIN,
        most_amplitude=20,
        peak_days=_bazin_peak,
        starts=_BAZIN_STARTS,
        n_steady=2,
        minuits_start=_as_light_curve(CENTRE, 0, 1, 1),
    ),
    "sigmoid": Shape(
        term=SIGMOID,
        most_amplitude=20,
        peak_days=lambda rise: 0.0,
        starts=_SIGMOID_STARTS,
        n_steady=3,
        minuits_start=_as_light_curve(BRIGHTEST, 0, 1.5),
    ),
    "linexp": Shape(
        term=LINEXP,
        most_amplitude=10,
        peak_days=lambda rise: -rise,
        starts=_LINEXP_STARTS,
        n_steady=8,
        minuits_start=_as_light_curve(BRIGHTEST, 10, 10),
        mirrors=True,
    ),
    "doublexp": Shape(
        term=DOUBLEXP,
        most_amplitude=10,
        peak_days=_doublexp_peak,
        starts=_DOUBLEXP_STARTS,
        n_steady=2,
        minuits_start=_as_light_curve(CENTRE, 0, 2, 2, 1),
    ),
}
