"""The two Parquet tables of a public set, as columns."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from broker_module.photometry import BANDS, flux_of

FLUXCAL = flux_of(27.5)  # SNANA's unit of flux, in nJy
SAME_SOURCE_DEGREES = 2 / 3600


def same_place(ra: float, dec: float, other_ra: np.ndarray, other_dec: np.ndarray) -> np.ndarray:
    """Which of the other positions are those of the same source."""
    east = (ra - other_ra + 180) % 360 - 180
    return np.hypot(east * np.cos(np.radians(dec)), dec - other_dec) < SAME_SOURCE_DEGREES


def columns_of(table: pa.Table) -> dict[str, np.ndarray]:
    """A table's flat columns, with missing strings empty and missing numbers NaN."""
    return {
        name: np.array(column.fill_null("").to_pylist(), str)
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
        else column.to_numpy()
        for name, column in zip(table.column_names, table.columns)
    }


def band_codes(names: np.ndarray, bands: Mapping[str, str]) -> np.ndarray:
    """Positions in BANDS; one past its end for a name that `bands` lacks."""
    unique, inverse = np.unique(names, return_inverse=True)
    codes = [BANDS.index(bands[name]) if name in bands else len(BANDS) for name in unique]
    return np.array(codes, int)[inverse]


def read_set(folder: Path, prefix: str = "") -> list[dict[str, np.ndarray]]:
    """The columns of the objects, and of their points."""
    return [
        columns_of(pq.read_table(folder / f"{prefix}{name}.parquet"))
        for name in ("metadata", "lightcurves")
    ]
