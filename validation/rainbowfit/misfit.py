"""How well our parameters fit, in light-curve's own model, beside those that it finds itself.

uv run python -m validation.rainbowfit.misfit DATA
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from broker_module import RainbowFit
from validation.markdown import DOCS, publish, table
from validation.rainbowfit.curves import BOLOMETRIC, TEMPERATURE, Curve, real_curves
from validation.rainbowfit.peer import Kept, chi_square, peer_fit

# Two chi-squares count as equal if they differ by less than this much, or this fraction.
ABSOLUTE_TOLERANCE = 0.1
RELATIVE_TOLERANCE = 1e-3


def is_as_good(curve: Curve, options: dict[str, Any], kept: Kept) -> bool | None:
    """None if light-curve finds no fit."""
    theirs = chi_square(curve, options, peer_fit(curve, options, kept).values)
    if theirs == np.inf:
        return None
    fit = RainbowFit.from_angstrom(curve.wavelengths, **options)
    ours = chi_square(curve, options, fit(*curve.arguments, fill_value=np.nan))
    return ours <= theirs + max(ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE * theirs)


def share_as_good(curves: list[Curve], options: dict[str, Any], kept: Kept) -> str:
    verdicts = [is_as_good(curve, options, kept) for curve in curves]
    compared = [verdict for verdict in verdicts if verdict is not None]
    return f"{np.mean(compared):.0%} of {len(compared)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--count", type=int, default=100, help="of light curves")
    parser.add_argument("--tuning", action="store_true", help="use the training split")
    parser.add_argument("--keep", type=Path, help="a file for light-curve's results")
    options = parser.parse_args()
    curves = real_curves(options.data, options.tuning, options.count)
    rows = []
    for with_baseline in (False, True):
        for bolometric in BOLOMETRIC:
            terms = {"with_baseline": with_baseline, "bolometric": bolometric}
            with Kept(options.keep) as kept:
                shares = [
                    share_as_good(curves, {**terms, "temperature": temperature}, kept)
                    for temperature in TEMPERATURE
                ]
            rows.append([f"`{bolometric}`", "yes" if with_baseline else "no", *shares])
            print(*rows[-1], flush=True)
    text = table(["Bolometric term", "Baselines", *(f"`{name}`" for name in TEMPERATURE)], rows)
    if not options.tuning:
        publish(DOCS / "rainbowfit.md", {"misfit": text})


if __name__ == "__main__":
    main()
