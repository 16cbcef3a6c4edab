"""Local trends of a light curve, several at once: how bright, how steep, how curved, how red.

A trend is ln(flux) = level + slope u + bend u^2 + (color + reddening u) c, with u in tens of days
from its centre and c in 0.3 of ln(wavelength). It may miss a point by `wander` u^3, so it forgets
distant ones, and loose priors make it defined for any curve.
"""

from __future__ import annotations

from typing import Annotated

import numpy as np

from broker_module.cleaning.nights import is_bright
from broker_module.compiled import step
from broker_module.compiled.vectors import WIDTH, load, log, store
from broker_module.forecast.inputs import TRENDS
from broker_module.forecast.outputs import FIRST, LAST, VERTEX
from broker_module.forecast.quantities import Quantities
from broker_module.photometry import LIMIT
from broker_module.schema.dtypes import dtype_of

LEVEL, SLOPE, BEND, COLOR, REDDENING, TERMS = range(6)
_MEAN = np.array([0.0, 0.0, -0.2, 0.0, 0.0])
_PRECISION = np.array([2.0, 1.5, 0.6, 0.5, 0.25]) ** -2

# Each trend's centre, as an anchor and the days after it, and its wander. They fill one vector.
_PLACES = {
    "days": (LAST, 0.0, 0.5),
    "weeks": (LAST, 0.0, 0.015),
    "start": (FIRST, 0.0, 0.2),
    "top": (VERTEX, 0.0, 0.04),
    "rise": (VERTEX, -8.0, 0.15),
    "fall": (VERTEX, 13.0, 0.08),
    "shoulder": (VERTEX, 27.0, 0.06),
    "tail": (VERTEX, 55.0, 0.005),
}
_ANCHOR, _DELAY, _WANDER = map(np.array, zip(*(_PLACES[name] for name in TRENDS)))
_TOP = TRENDS.index("top")


class Trends:
    """The trends while they are fitted, one in each lane of a vector."""

    centre: Annotated[np.ndarray, "f8", WIDTH]  # MJD
    wander: Annotated[np.ndarray, "f8", WIDTH]
    # In the end the covariance, then the terms
    normal: Annotated[np.ndarray, "f8", (TERMS, TERMS + 1, WIDTH)]
    terms: Annotated[np.ndarray, "f8", (TERMS + 1, WIDTH)]


TREND_WORK = dtype_of(Trends)


@step
def describe_trends(
    nights: np.ndarray,
    unit: float,
    colors: np.ndarray,
    trends: Trends,
    anchors: np.ndarray,
    out: Quantities,
) -> None:
    """Fill the trends' features, and move the vertex to the top of its trend's parabola."""
    for k in range(WIDTH):
        trends.centre[k] = anchors[_ANCHOR[k]] + _DELAY[k]
        trends.wander[k] = _WANDER[k]
    _fit(nights, unit, colors, out.mean_color, trends)
    found = trends.normal
    store(out.trend_level, 0, load(found, (LEVEL, TERMS, 0)))
    store(out.trend_slope, 0, load(found, (SLOPE, TERMS, 0)))
    store(out.trend_bend, 0, load(found, (BEND, TERMS, 0)))
    store(out.trend_color, 0, load(found, (COLOR, TERMS, 0)))
    store(out.trend_reddening, 0, load(found, (REDDENING, TERMS, 0)))
    store(out.trend_slope_variance, 0, load(found, (SLOPE, SLOPE, 0)))
    store(out.trend_bend_variance, 0, load(found, (BEND, BEND, 0)))
    store(out.trend_color_variance, 0, load(found, (COLOR, COLOR, 0)))
    days = 5 * out.trend_slope[_TOP] / max(-out.trend_bend[_TOP], 0.02)
    anchors[VERTEX] += min(max(days, -20.0), 20.0)


@step
def _fit(nights: np.ndarray, unit: float, colors: np.ndarray, color: float, trends: Trends) -> None:
    """Fit each lane's trend, with fluxes over `unit` and ln(wavelength) from `color`."""
    normal = trends.normal
    terms = trends.terms
    for j in range(TERMS):
        for k in range(TERMS):
            store(normal, (j, k, 0), (j == k) * _PRECISION[j])
        store(normal, (j, TERMS, 0), _PRECISION[j] * _MEAN[j])
    store(terms, (LEVEL, 0), 1.0)
    for night in nights:
        marginal = night.kind != LIMIT and night.flux > 2 * night.flux_err and not night.rejected
        if not (marginal or is_bright(night)):
            continue
        u = (night.mjd - load(trends.centre, 0)) * 0.1
        c = (colors[night.band] - color) * (1 / 0.3)
        miss = load(trends.wander, 0) * u * u * u
        noise = (night.flux_err / night.flux) ** 2 + 0.04**2 + (0.08 * c * c) ** 2
        weight = 1 / (noise + miss * miss)
        store(terms, (SLOPE, 0), u)
        store(terms, (BEND, 0), u * u)
        store(terms, (COLOR, 0), c)
        store(terms, (REDDENING, 0), c * u)
        store(terms, (TERMS, 0), log(night.flux / unit))
        for j in range(TERMS):
            weighted = weight * load(terms, (j, 0))
            for k in range(j, TERMS + 1):
                store(normal, (j, k, 0), load(normal, (j, k, 0)) + weighted * load(terms, (k, 0)))
    for j in range(TERMS):
        for k in range(j):
            store(normal, (j, k, 0), load(normal, (k, j, 0)))

    for pivot in range(TERMS):  # Gauss-Jordan in place
        inverse = 1 / load(normal, (pivot, pivot, 0))
        store(normal, (pivot, pivot, 0), 1.0)
        for k in range(TERMS + 1):
            store(normal, (pivot, k, 0), load(normal, (pivot, k, 0)) * inverse)
        for j in range(TERMS):
            if j != pivot:
                ratio = load(normal, (j, pivot, 0))
                store(normal, (j, pivot, 0), 0.0)
                for k in range(TERMS + 1):
                    entry = load(normal, (j, k, 0)) - ratio * load(normal, (pivot, k, 0))
                    store(normal, (j, k, 0), entry)
