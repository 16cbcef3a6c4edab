"""`fit` and `fit_table`: the fit for users' own arrays and tables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from broker_module.desk.packing import (
    as_floats,
    band_numbers,
    check_context,
    kind_numbers,
    listed,
    pack,
)
from broker_module.desk.result import Result
from broker_module.errors import InputError
from broker_module.model.rainbow import DEFAULT_MODEL, Model
from broker_module.photometry import unknown_context
from broker_module.results.stages import fit_curves

if TYPE_CHECKING:
    import pyarrow as pa

_UNKNOWN = unknown_context(1)


def fit(
    mjd: ArrayLike,
    flux: ArrayLike,
    flux_err: ArrayLike,
    band: Any,
    *,
    kind: Any = None,
    detected: ArrayLike | None = None,
    distrusted: ArrayLike | None = None,
    template: ArrayLike | None = None,
    model: Model | str = DEFAULT_MODEL,
    redshift: float | None = None,
    ebv: float | None = None,
) -> Result:
    """Fit one light curve, given as arrays in any order: MJD (TAI), nJy, and names like `ztf_g`.

    `kind` marks each row as `forced` (the default: a measured flux), `detection`, or `limit`, whose
    `flux` is the 5-sigma limit. Unless `detected` says which rows are detections, a measured flux
    is one at a S/N of 5. Rows that are not finite, or have no positive error, are counted in
    `n_rejected`. `redshift` moves `peak_blue_mjd` to rest-frame B, and `ebv` is the Milky Way's.
    """
    model = Model.named(model) if isinstance(model, str) else model
    times = as_floats("mjd", mjd)
    columns = {
        "mjd": times,
        "flux": as_floats("flux", flux),
        "flux_err": as_floats("flux_err", flux_err),
        "band": band_numbers(model, [band] * len(times) if isinstance(band, str) else band),
    }
    if kind is not None:
        columns["kind"] = kind_numbers(
            [kind] * len(times) if isinstance(kind, str) else listed(kind)
        )
    if detected is not None:
        columns["detected"] = np.array(detected, bool).view(np.uint8)
    for name, values in (("distrusted", distrusted), ("template", template)):
        if values is not None:
            columns[name] = np.nan_to_num(as_floats(name, values))
    for name, column in columns.items():
        if column.shape != times.shape:
            raise InputError(f"{name} has {column.size} values, but mjd has {times.size}")
    context = _UNKNOWN
    if redshift is not None or ebv is not None:
        context = context.copy()
        context["redshift"], context["ebv"] = redshift, ebv
        check_context(context)
    curves = pack(np.arange(len(times)), np.array((0, len(times))), **columns)
    return Result(fit_curves(curves, context, model), curves.points)


def fit_table(points: Any, *, model: Model | str = DEFAULT_MODEL) -> pa.Table:
    """Fit every object of an Arrow, pandas or polars table, on numba's number of threads.

    The columns are `object_id`, `mjd`, `band`, `flux` and `flux_err`, and optionally `kind`,
    `detected`, `redshift` and `ebv`, as for `fit`. The result has a row for each object, in the
    order in which they first appear.
    """
    from broker_module.desk.table_fits import fit_objects

    return fit_objects(points, Model.named(model) if isinstance(model, str) else model)
