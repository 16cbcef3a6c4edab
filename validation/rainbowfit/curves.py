"""Real light curves as a user of light-curve's RainbowFit hands them over."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from broker_module.training.datasets.split import split_of

WAVELENGTHS = {"u": 3751.0, "g": 4770.0, "r": 6231.0, "i": 7625.0, "z": 8679.0, "y": 9711.0}
BOLOMETRIC = ("bazin", "sigmoid", "linexp", "doublexp")
TEMPERATURE = ("constant", "sigmoid", "delayed_sigmoid")

FEWEST_POINTS = 12
MOST_POINTS = 200
FEWEST_IN_A_BAND = 3
# Of every twenty curves, how many each set gives. The last two are ZTF's and Rubin's alerts.
MIX = {"ztf_supernovae": 13, "deep_snia": 5, "tde_alerts": 1, "rubin_2026": 1}


class Curve(NamedTuple):
    name: str
    t: np.ndarray
    m: np.ndarray
    sigma: np.ndarray
    band: np.ndarray

    @property
    def wavelengths(self) -> dict[str, float]:
        return {band: WAVELENGTHS[band] for band in WAVELENGTHS if band in self.band}

    @property
    def arguments(self) -> tuple[np.ndarray, ...]:
        return self.t, self.m, self.sigma, self.band


def sources(data: Path, part: str, tuning: bool) -> list[tuple[pd.Series, pd.DataFrame]]:
    """The metadata and rows of a labelled set's sources, in a seeded shuffle.

    They are those of the training split if `tuning`, and otherwise all the rest.
    """
    metadata = pd.read_parquet(data / "labelled" / part / "metadata.parquet")
    metadata = metadata[(split_of(metadata.object_id) == "train") == tuning]
    metadata = metadata.sample(frac=1, random_state=0)
    rows = pd.read_parquet(data / "labelled" / part / "lightcurves.parquet")
    rows = rows[rows.object_id.isin(metadata.object_id)].sort_values("mjd", kind="stable")
    rows_of = dict(iter(rows.drop_duplicates(["object_id", "mjd"]).groupby("object_id")))
    return [
        (source, rows_of[source.object_id])
        for _, source in metadata.iterrows()
        if source.object_id in rows_of
    ]


def measured(name: str, rows: pd.DataFrame) -> Curve:
    """The rows that have a flux, in the bands that have a few."""
    rows = rows[rows.flux.notna() & (rows.flux_err > 0)]
    rows = rows[rows.groupby("band").band.transform("size") >= FEWEST_IN_A_BAND]
    columns = (rows[column].to_numpy(float) for column in ("mjd", "flux", "flux_err"))
    return Curve(name, *columns, rows.band.to_numpy(str))


def real_curves(data: Path, tuning: bool, count: int) -> list[Curve]:
    """About `count` curves in two bands or more. Every fourth ends half way, as an alert's may."""
    curves = []
    for part, share in MIX.items():
        wanted = len(curves) + count * share // sum(MIX.values())
        for source, rows in sources(data, part, tuning):
            if len(curves) == wanted:
                break
            curve = measured(source.object_id, rows)
            if len(curves) % 4 == 3 and len(curve.t):
                curve = measured(f"half of {curve.name}", rows[rows.mjd <= np.median(curve.t)])
            if FEWEST_POINTS <= len(curve.t) <= MOST_POINTS and len(curve.wavelengths) > 1:
                curves.append(curve)
    return curves
