"""The fields of a result, with their meaning, and a batch of fits as Arrow columns."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from broker_module.arrow import lists, numbers, strings
from broker_module.fitting.record import FLAGS, NUMBERS, OK, PAPER_PARAMETERS, STATUSES

if TYPE_CHECKING:
    from broker_module.fitting.fits import Fits


def field(name: str, kind: pa.DataType, doc: str, nullable: bool = True) -> pa.Field:
    return pa.field(name, kind, nullable, metadata={"doc": doc})


def _number(name: str, doc: str) -> pa.Field:
    return field(name, pa.float64(), doc)


def _list_of(*fields: pa.Field) -> pa.DataType:
    return pa.list_(pa.struct(fields))


_PAPER_DOCS = (
    "Bolometric amplitude, in units of flux_norm times 1e15 Hz",
    "Reference time of the rise and of the cooling, MJD",
    "Rise time, days, positive",
    "Fall time, days",
    "Late temperature, K, observer frame",
    "Early minus late temperature, K; negative if the source warms",
    "Time scale of the cooling, days",
)
_PARAMETERS = _list_of(
    field("name", pa.string(), "The parameter, or baseline_ and a band", nullable=False),
    _number("value", "Its value, in the term's unit; nJy for a baseline"),
    _number("error", "Its 1-sigma error, in the same unit"),
)
_BAND_PEAKS = _list_of(
    field("band", pa.string(), "The band", nullable=False),
    _number("mjd", "Time of the model's maximum in it, MJD; null if it has none"),
    _number("flux", "The model's flux then, nJy, as observed, without any baseline"),
)

FIELDS = [
    field("status", pa.string(), f"One of {', '.join(STATUSES)}. Only ok has fitted values", False),
    field("flags", pa.list_(pa.string()), f"Any of {', '.join(FLAGS)}", False),
    field("n_points", pa.int32(), "Number of exposures offered to the fit", False),
    field("n_detections", pa.int32(), "Number of detections among them, of either sign", False),
    field("n_rejected", pa.int32(), "Number set aside as wrong or as an earlier episode", False),
    _number("first_detection_mjd", "First detection of the current episode, MJD"),
    _number("last_limit_mjd", "Last non-detection before it, MJD"),
    _number("last_limit_mag", "5-sigma depth of that non-detection, AB mag"),
    _number("mag", "Latest detection, AB mag as observed; null if its flux is negative"),
    _number(
        "rise_rate",
        "Brightening over the last two nights in one band, mag/day, negative when fading; "
        "with only one night, the least rate that the earlier limits allow",
    ),
    _number("color", "g - r from the latest detections within 3 days of each other, mag"),
    field("model", pa.string(), "The terms and options that were fitted", False),
    *(
        made
        for name, doc in zip(PAPER_PARAMETERS, _PAPER_DOCS)
        for made in (
            _number(name, doc),
            _number(f"{name}_err", f"1-sigma error of {name}, in its unit"),
        )
    ),
    _number("chi2", "Plain chi-square of the nights fitted, without the error floor; no unit"),
    _number("flux_norm", "Largest r flux fitted (any band without r), nJy"),
    _number("reduced_chi2", "Chi-square per degree of freedom, floored and capped; no unit"),
    _number("temperature", "Fitted temperature at the latest exposure, K, observer frame"),
    _number("cooling_rate", "How fast it is falling then, K/day"),
    field("dereddened", pa.bool_(), "Whether the fit allowed for Milky Way extinction", False),
    field("parameters", _PARAMETERS, "Every parameter of a model other than the default", False),
    _number("peak_mjd", "Forecast time of the maximum in rest-frame blue light, MJD"),
    _number("peak_mjd_lo", "Start of its 68% interval, MJD"),
    _number("peak_mjd_hi", "End of its 68% interval, MJD"),
    _number("p_rising", "Probability that the maximum is still ahead, 0 to 1"),
    _number("peak_mag", "Forecast maximum in the band that gets brightest, AB mag as observed"),
    field("forecast_version", pa.string(), "The forecast; null if none is trained for the model"),
    _number("peak_blue_mjd", "The model's own maximum in g, or rest-frame B given a redshift, MJD"),
    _number("peak_blue_mjd_err", "Its 1-sigma error from the covariance, days"),
    _number("peak_bolometric_mjd", "The model's own bolometric maximum, MJD"),
    field("band_peaks", _BAND_PEAKS, "The model's own maximum in each band measured", False),
]

_STATUSES, _FLAGS = strings(STATUSES), strings(FLAGS)
_FLAG_BITS = 1 << np.arange(len(FLAGS))
_FLOAT = pa.float64()


def _floats(rows: np.ndarray) -> list[pa.Array]:
    """Each row of a matrix as an array, null where it is not finite."""
    rows = np.ascontiguousarray(rows)
    valid = np.packbits(np.isfinite(rows), axis=1, bitorder="little")
    return [
        pa.Array.from_buffers(_FLOAT, rows.shape[1], [pa.py_buffer(mask), pa.py_buffer(row)])
        for mask, row in zip(valid, rows)
    ]


def _lists(counts: np.ndarray, items: pa.Array) -> pa.Array:
    return lists(np.concatenate([[0], counts.cumsum()]), items)


def _structs(kind: pa.ListType, counts: np.ndarray, names: pa.Array, pair: np.ndarray) -> pa.Array:
    children = [names, *_floats(pair)]
    items = pa.Array.from_buffers(kind.value_type, len(names), [None], children=children)
    return _lists(counts, items)


def _repeated(text: str | None, count: int) -> pa.Array:
    return pa.nulls(count, pa.string()) if text is None else pa.repeat(strings([text])[0], count)


def _parameters(fits: Fits, bands: np.ndarray) -> pa.Array:
    model, records = fits.model, fits.records
    listed = np.flatnonzero((records["status"] == OK) & (not model.is_default))
    size = len(model.parameter_names)
    owner, name = listed.repeat(size), np.tile(np.arange(size), len(listed))
    pairs = fits.solutions[listed, :2].transpose(1, 0, 2).reshape(2, -1)
    names = list(model.parameter_names)
    if model.baselines:
        names += [f"baseline_{band}" for band in model.band_names]
        owner = np.r_[owner, np.arange(len(records)).repeat(records["n_bands"])]
        order = np.argsort(owner, kind="stable")
        name = np.r_[name, size + bands["band"]][order]
        pairs = np.hstack([pairs, [bands["baseline"], bands["baseline_err"]]])[:, order]
    counts = np.bincount(owner, minlength=len(records))
    return _structs(_PARAMETERS, counts, strings(names).take(numbers(name)), pairs)


def columns(fits: Fits) -> dict[str, pa.Array]:
    model, records, count = fits.model, fits.records, len(fits.records)
    floats = records.view(np.float64).reshape(count, records.itemsize // 8)[:, : len(NUMBERS)]
    made = dict(zip(NUMBERS, _floats(floats.T)))
    for row, suffix in enumerate(("", "_err")):
        names = [name + suffix for name in model.parameter_names]
        arrays = dict(zip(names, _floats(fits.solutions[:, row].T)))
        for name in (name + suffix for name in PAPER_PARAMETERS):
            made[name] = arrays[name] if name in arrays else pa.nulls(count, _FLOAT)
    for name in ("n_points", "n_detections", "n_rejected"):
        made[name] = numbers(records[name])

    raised = (records["flags"][:, None] & _FLAG_BITS) > 0
    bands = fits.band_fits[: records["n_bands"].sum()]
    band_names = strings(model.band_names).take(numbers(bands["band"]))
    peaks = np.array([bands["mjd"], bands["flux"]])
    made.update(
        status=_STATUSES.take(numbers(records["status"])),
        flags=_lists(raised.sum(axis=1), _FLAGS.take(numbers(raised.nonzero()[1]))),
        model=_repeated(model.name, count),
        dereddened=numbers(records["dereddened"] > 0),
        parameters=_parameters(fits, bands),
        forecast_version=_repeated(fits.forecast_version, count),
        band_peaks=_structs(_BAND_PEAKS, records["n_bands"], band_names, peaks),
    )
    return {field.name: made[field.name] for field in FIELDS}
