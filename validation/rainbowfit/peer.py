"""light-curve's own fits, which are slow enough to be worth keeping between runs."""

from __future__ import annotations

import pickle
import time
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any, Callable, NamedTuple

import numpy as np
from light_curve.light_curve_py import RainbowFit

from validation.rainbowfit.curves import Curve

RELEASE = version("light-curve")
warnings.simplefilter("ignore")  # it warns at each construction, and of overflows as it searches


class Kept:
    """Results by key, saved in a file if one is given."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._results = pickle.loads(path.read_bytes()) if path and path.exists() else {}

    def get(self, key: tuple[Any, ...], compute: Callable[[], Any]) -> Any:
        if (RELEASE, key) not in self._results:
            self._results[RELEASE, key] = compute()
        return self._results[RELEASE, key]

    def __enter__(self) -> Kept:
        return self

    def __exit__(self, *_: object) -> None:
        if self._path:
            self._path.write_bytes(pickle.dumps(self._results))


class PeerFit(NamedTuple):
    values: np.ndarray  # NaN if it failed
    cpu_seconds: float


def peer_fit(curve: Curve, options: dict[str, Any], kept: Kept) -> PeerFit:
    def fit() -> PeerFit:
        feature = RainbowFit.from_angstrom(curve.wavelengths, **options)
        start = time.process_time()
        values = feature(*curve.arguments, fill_value=np.nan)
        return PeerFit(values, time.process_time() - start)

    return kept.get((curve.name, *sorted(options.items())), fit)


def chi_square(curve: Curve, options: dict[str, Any], values: np.ndarray) -> float:
    """The misfit of these parameters in light-curve's own model; infinite for a failed fit."""
    if np.isnan(values).any():
        return np.inf
    feature = RainbowFit.from_angstrom(curve.wavelengths, **options)
    flux = feature.model(curve.t, curve.band, *values[:-1])
    return float(np.sum(((flux - curve.m) / curve.sigma) ** 2))
