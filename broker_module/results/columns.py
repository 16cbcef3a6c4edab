"""A batch of fits as Arrow columns."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
import pyarrow as pa

from broker_module.compiled.arrow import lists, numbers, strings
from broker_module.fitting.solutions import Fits
from broker_module.forecast.oddity import REASONS
from broker_module.forecast.outputs import OUTLOOK_DAYS
from broker_module.photometry import UNKNOWN_ORIGIN
from broker_module.schema.arrow_types import FIELDS, TYPES
from broker_module.schema.classes import TRANSIENTS
from broker_module.schema.fields import FLAGS, REDSHIFT_ORIGINS, STATUSES
from broker_module.schema.record import GIVEN, NUMBERS, OK, PAPER_PARAMETERS

_STATUSES = strings(STATUSES)
_FLAGS = strings(FLAGS)
_TRANSIENTS = strings(TRANSIENTS)
_REASONS = strings(REASONS)
_FLAG_BITS = 1 << np.arange(len(FLAGS))
_FLOAT = pa.float64()
_NO_PARAMETERS = pa.nulls(0, TYPES["parameters"].value_type)


def _floats(rows: np.ndarray) -> list[pa.Array]:
    """Each row of a matrix as an array, null where it is not finite."""
    rows = np.ascontiguousarray(rows)
    valid = np.packbits(np.isfinite(rows), axis=1, bitorder="little")
    return [
        pa.Array.from_buffers(_FLOAT, rows.shape[1], [pa.py_buffer(mask), pa.py_buffer(row)])
        for mask, row in zip(valid, rows)
    ]


_names = lru_cache(maxsize=256)(strings)  # of a tuple


def _lists(counts: np.ndarray, items: pa.Array, valid: np.ndarray | None = None) -> pa.Array:
    return lists(np.concatenate([[0], counts.cumsum()]), items, valid)


def _structs(field: str, labels: pa.Array, rows: np.ndarray) -> pa.Array:
    """The items of a field's lists, which are each a label and some numbers."""
    children = [labels, *_floats(rows)]
    return pa.Array.from_buffers(TYPES[field].value_type, len(labels), [None], children=children)


def _repeated(text: str | None, count: int) -> pa.Array:
    return pa.nulls(count, pa.string()) if text is None else pa.repeat(_names((text,))[0], count)


def _parameters(fits: Fits, bands: np.ndarray) -> pa.Array:
    model = fits.model
    records = fits.records
    if model.is_default:  # its parameters have fields of their own
        return lists(np.zeros(len(records) + 1), _NO_PARAMETERS)
    listed = np.flatnonzero(records["status"] == OK)
    size = len(model.parameter_names)
    owner = listed.repeat(size)
    name = np.tile(np.arange(size), len(listed))
    pairs = fits.solutions[listed, :2].transpose(1, 0, 2).reshape(2, -1)
    names = list(model.parameter_names)
    if model.baselines:
        names += [f"baseline_{band}" for band in model.band_names]
        owner = np.r_[owner, np.arange(len(records)).repeat(records["n_bands"])]
        order = np.argsort(owner, kind="stable")
        name = np.r_[name, size + bands["band"]][order]
        pairs = np.hstack([pairs, [bands["baseline"], bands["baseline_err"]]])[:, order]
    counts = np.bincount(owner, minlength=len(records))
    return _lists(counts, _structs("parameters", strings(names).take(numbers(name)), pairs))


def _class_peaks(fits: Fits) -> pa.Array:
    given = fits.records["n_classes"] > 0
    dates = fits.outlooks.class_peaks[given].transpose(1, 0, 2).reshape(3, -1)
    names = _TRANSIENTS.take(numbers(np.tile(np.arange(len(TRANSIENTS)), given.sum())))
    return _lists(given * len(TRANSIENTS), _structs("class_peaks", names, dates), given)


def _outlook(fits: Fits, band_names: pa.Array) -> pa.Array:
    outlooks = fits.outlooks
    n_days = len(OUTLOOK_DAYS)
    n_rows = outlooks.n_bands.sum()
    names = band_names.take(numbers(outlooks.bands[:n_rows].repeat(n_days)))
    values = outlooks.values[:, :n_rows].reshape(len(outlooks.values), -1).copy()  # frees the rest
    counts = outlooks.n_bands * n_days
    return _lists(counts, _structs("outlook", names, values), counts > 0)


def _texts(names: np.ndarray) -> pa.Array:
    given = names != b""
    if not given.any():
        return pa.nulls(len(names), pa.string())
    texts = strings([name.decode(errors="ignore") for name in names[given].tolist()])
    return texts.take(numbers(given.cumsum() - 1, given))


def _redshift_origins(context: np.ndarray) -> pa.Array:
    origins = context["redshift_origin"]
    known = np.isfinite(context["redshift"]) & (origins != UNKNOWN_ORIGIN)
    return _names(REDSHIFT_ORIGINS).take(numbers(origins, known))


def _oddity_reasons(places: np.ndarray) -> pa.Array:
    return _REASONS.take(numbers(places, places > 0))


def fit_columns(fits: Fits) -> dict[str, pa.Array]:
    """The fields of `FitFields`, in order."""
    model = fits.model
    records = fits.records
    count = len(fits.records)
    floats = records.view(np.float64).reshape(count, records.itemsize // 8)[:, : len(NUMBERS)]
    made = dict(zip(NUMBERS, _floats(floats.T)))
    for row, suffix in enumerate(("", "_err")):
        names = [name + suffix for name in model.parameter_names]
        arrays = dict(zip(names, _floats(fits.solutions[:, row].T)))
        for name in (name + suffix for name in PAPER_PARAMETERS):
            made[name] = arrays[name] if name in arrays else pa.nulls(count, _FLOAT)
    for name in ("n_points", "n_detections", "n_rejected"):
        made[name] = numbers(records[name])

    made.update(zip(GIVEN, _floats(np.array([fits.context[name] for name in GIVEN]))))

    raised = (records["flags"][:, None] & _FLAG_BITS) > 0
    bands = fits.band_fits[: records["n_bands"].sum()]
    band_names = _names(model.band_names)
    measured = band_names.take(numbers(bands["band"]))
    peaks = np.array([bands["mjd"], bands["flux"]])
    made.update(
        status=_STATUSES.take(numbers(records["status"])),
        flags=_lists(raised.sum(axis=1), _FLAGS.take(numbers(raised.nonzero()[1]))),
        model=_repeated(model.name, count),
        dereddened=numbers(records["dereddened"] > 0),
        parameters=_parameters(fits, bands),
        class_peaks=_class_peaks(fits),
        outlook=_outlook(fits, band_names),
        redshift_origin=_redshift_origins(fits.context),
        known_class=_texts(fits.context["known_class"]),
        host_name=_texts(fits.context["host_name"]),
        oddity_reason=_oddity_reasons(fits.outlooks.verdicts["reason"]),
        forecast_version=_repeated(fits.forecast_version, count),
        band_peaks=_lists(records["n_bands"], _structs("band_peaks", measured, peaks)),
    )
    return {field.name: made[field.name] for field in FIELDS}
