"""One call of RainbowFit beside light-curve's, with each of its two optimisers.

uv run python -m benchmarks.rainbowfit DATA_FOLDER [--count N]
"""

from __future__ import annotations

import statistics
import time
from pathlib import Path
from typing import Callable

import click
import numpy as np

from benchmarks.timing import duration, heading, row
from broker_module import RainbowFit
from validation.rainbowfit import peer
from validation.rainbowfit.curves import Curve, real_curves

OUR_CALLS = 20  # for each of the peer's
CASES = {
    "`bazin`, `sigmoid`": {"with_baseline": False},
    "The same, with baselines": {"with_baseline": True},
    "`linexp`, `sigmoid`": {"with_baseline": False, "bolometric": "linexp"},
    "`sigmoid`, `constant`": {
        "with_baseline": False,
        "bolometric": "sigmoid",
        "temperature": "constant",
    },
}


def tenfold(curve: Curve) -> Curve:
    """Each point ten times within a few minutes, with the noise of a tenth of its exposure."""
    t, m, sigma, band = (np.repeat(column, 10) for column in curve.arguments)
    t = t + np.tile(np.arange(10) * 1e-4, len(curve.t))
    m = m + 3 * sigma * np.random.default_rng(0).standard_normal(len(m))
    order = np.argsort(t)
    return Curve(curve.name, *(column[order] for column in (t, m, np.sqrt(10) * sigma, band)))


def seconds(curve: Curve, options: dict) -> list[float]:
    """CPU time for one curve: ours, then the peer's with Minuit and with least squares."""
    arguments = curve.arguments
    ours = RainbowFit.from_angstrom(curve.wavelengths, **options)
    peers = [
        peer.RainbowFit.from_angstrom(curve.wavelengths, optimizer=name, **options)
        for name in ("iminuit", "least_squares")
    ]

    def mean_seconds(fitter: Callable[..., object], calls: int = 1) -> float:
        start = time.thread_time()
        for _ in range(calls):
            fitter(*arguments, sorted=True, fill_value=np.nan)
        return (time.thread_time() - start) / calls

    return [mean_seconds(ours, OUR_CALLS), *map(mean_seconds, peers)]


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--count", default=40, help="Of light curves.")
def main(data: Path, count: int) -> None:
    curves = real_curves(data, tuning=False, count=count)
    heading("Terms", "Points", "Ours", "`iminuit`", "Times", "`least_squares`", "Times")
    for sized in (curves, [tenfold(curve) for curve in curves]):
        points = statistics.median_low(len(curve.t) for curve in sized)
        for title, options in CASES.items():
            ours, *peers = np.median([seconds(curve, options) for curve in sized], axis=0)
            cells = [cell for each in peers for cell in (duration(each), f"{each / ours:,.0f}")]
            row(title, points, duration(ours), *cells)


if __name__ == "__main__":
    main()
