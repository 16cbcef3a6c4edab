"""The fits of a batch of curves, as arrays."""

from __future__ import annotations

from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from broker_module.model.rainbow import Model

VALUES, ERRORS, COORDINATES, COVARIANCE = range(4)  # rows of a solution; the last starts a block


# One band of a fitted curve. The baseline is NaN unless the model has them.
BAND_FIT = np.dtype(
    [(name, "f8") for name in ("mjd", "flux", "baseline", "baseline_err")] + [("band", "i8")]
)


@dataclass
class Fits:
    """Row `i` of each array belongs to curve `i`; a solution is NaN unless its status is OK."""

    model: Model
    records: np.ndarray  # RECORD
    # [curve, row, parameter], in the order of `model.parameter_names`. VALUES and ERRORS are as
    # reported; COORDINATES and COVARIANCE are the solver's, t0 as an MJD.
    solutions: np.ndarray
    band_fits: np.ndarray  # BAND_FIT: `n_bands` for each curve in turn, then unused room
    nights: np.ndarray  # NIGHT: what was fitted, `n_nights` from each of `offsets`
    offsets: np.ndarray
    context: np.ndarray  # CONTEXT
    points: np.ndarray  # POINT: as given, from each of `offsets`
    forecast_version: str | None = None  # None if no forecast was trained for this model
    outlooks: Any = None  # forecast.outlook.Outlooks: the class peaks and the magnitudes ahead


class Batch(NamedTuple):
    """The arrays of a `Fits`, as a kernel can take them."""

    nights: np.ndarray
    offsets: np.ndarray
    records: np.ndarray
    solutions: np.ndarray
    band_fits: np.ndarray
    context: np.ndarray
    points: np.ndarray

    @staticmethod
    def of(fits: Fits) -> Batch:
        return Batch(*_ARRAYS_OF(fits))


_ARRAYS_OF = attrgetter(*Batch._fields)
