"""AMPEL's T2TabulatorRiseDecline on real light curves, as it is and with its import changed.

    bash .ci/hosts --no-tests ampel
    uv pip install -p build/hosts/ampel light-curve==0.10.4 pandas scipy
    build/hosts/ampel/bin/python -m validation.rainbowfit.ampel_features DATA AMPEL_HU_ASTRO

AMPEL_HU_ASTRO is a clone of AmpelAstro/Ampel-HU-astro, at 1b41bce.
"""

from __future__ import annotations

import argparse
import importlib
import sys
from collections import Counter
from pathlib import Path
from types import ModuleType
from typing import Any

from ampel.log.AmpelLogger import AmpelLogger
from astropy.table import Table

from broker_module.photometry import flux_of
from validation.rainbowfit.curves import WAVELENGTHS, Curve, real_curves
from validation.rainbowfit.switch import switched

NAME = "T2TabulatorRiseDecline"
NANOJANSKY_A_COUNT = flux_of(25.0)  # AMPEL's tables have this zero point


def rainbow_features(module: ModuleType, curve: Curve) -> dict[str, Any]:
    """Empty if the fit fails, or if the unit finds a parameter out of its range."""
    unit = module.BaseLightCurveFeatures(
        logger=AmpelLogger.get_logger(console=False),
        rainbow_fit={"band_wave_aa": WAVELENGTHS},
        lightcurve_bands={},
    )
    unit.post_init()
    table = Table(curve.arguments, names=("time", "flux", "fluxerr", "band"))
    table["flux"] /= NANOJANSKY_A_COUNT
    table["fluxerr"] /= NANOJANSKY_A_COUNT
    return unit.extract_lightcurve_features(table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("ampel_hu_astro", type=Path)
    parser.add_argument("--count", type=int, default=60, help="of light curves")
    options = parser.parse_args()
    sys.path.insert(0, str(options.ampel_hu_astro / "ampel" / "contrib" / "hu" / "t2"))
    modules = importlib.import_module(NAME), switched(NAME)
    outcomes = Counter()
    for curve in real_curves(options.data, tuning=False, count=options.count):
        before, now = (rainbow_features(module, curve) for module in modules)
        outcomes[bool(before), bool(now)] += 1
    for (before, now), count in outcomes.items():
        print(f"{count} curves: features before {before}, and now {now}")


if __name__ == "__main__":
    main()
