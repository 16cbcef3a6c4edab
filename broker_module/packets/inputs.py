"""A packet is complete: the inputs of its fit and forecast, written to its fields and read back."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from broker_module.compiled.arrow import as_numpy, lists, numbers, strings
from broker_module.errors import InputError
from broker_module.model.dust import locate
from broker_module.model.rainbow import Model
from broker_module.packets.conforming import list_lengths
from broker_module.packets.schema import ARROW_SCHEMA, PHOTOMETRY
from broker_module.photometry import (
    BANDS,
    POINT,
    SURROUNDING_MARKS,
    SURROUNDING_NUMBERS,
    Curves,
    unknown_context,
)
from broker_module.schema.fields import KINDS, REDSHIFT_ORIGINS, STATUSES
from broker_module.schema.record import GIVEN, SOLAR_SYSTEM

_SURROUNDINGS = (*SURROUNDING_NUMBERS, *SURROUNDING_MARKS)
_TEXTS = ("known_class", "host_name")
_OTHERS = ("survey", "ra", "dec", "status", "redshift_origin", "photometry")
# The fields that `fit_inputs` reads. The Galactic coordinates follow from `ra` and `dec`, and
# `status` says which are asteroids.
INPUTS = pa.schema(map(ARROW_SCHEMA.field, (*_SURROUNDINGS, *GIVEN, *_TEXTS, *_OTHERS)))

_LABELS = {"band": strings(BANDS), "kind": strings(KINDS)}
_ADDED_LATER = ("distrusted", "template")  # to the photometry, so an old packet's are null


def input_columns(curves: Curves, context: np.ndarray) -> dict[str, pa.Array]:
    """The fields of a packet that hold inputs, but for those that every result has."""
    values = {column.name: numbers(curves.points[column.name]) for column in PHOTOMETRY}
    values.update({name: labels.take(values[name]) for name, labels in _LABELS.items()})
    arrays = [lists(curves.offsets, items) for items in values.values()]
    columns = {name: numbers(context[name]) for name in _SURROUNDINGS}
    columns["photometry"] = pa.StructArray.from_arrays(arrays, fields=list(PHOTOMETRY))
    return columns


def fit_inputs(packets: pa.RecordBatch, bands: Sequence[str] = BANDS) -> tuple[Curves, np.ndarray]:
    """The light curves and CONTEXT rows from which these packets were made.

    `fit_curves(*fit_inputs(packets))` gives their numbers again. The batch has at least the columns
    of `INPUTS`, as those of `read_packets` and `to_batch` do. `bands` are the model's.
    """
    return _curves(packets.column("photometry"), bands), _context(packets)


def model_named_in_packet(name: str) -> Model:
    """The model of a packet's `model` field. No packet may choose code or a file to load."""
    try:
        if re.fullmatch(r"[\w+]+", name):
            return Model.named(name)
    except InputError:
        pass
    raise InputError(f"the packet's model, {name!r:.80}, is not built in: name the model to fit")


def _curves(photometry: pa.Array, bands: Sequence[str]) -> Curves:
    columns = {field.name: column for field, column in zip(PHOTOMETRY, photometry.flatten())}
    counts = list_lengths(columns["mjd"])
    offsets = np.append(0, counts.cumsum())
    points = np.zeros(offsets[-1], POINT)
    for name, column in columns.items():
        given = as_numpy(column.is_valid()) if name in _ADDED_LATER else np.ones(len(counts), bool)
        if (list_lengths(column) != counts)[given].any():
            raise InputError(f"in a packet's photometry, {name} and mjd differ in length")
        rows = slice(None) if given.all() else given.repeat(counts)
        points[name][rows] = _items(name, column.flatten(), bands)

    owners = np.arange(len(counts)).repeat(counts)
    in_order = (np.diff(points["mjd"]) >= 0) | (np.diff(owners) > 0)
    if not in_order.all():  # someone has added points of their own
        points = points[np.lexsort((points["mjd"], owners))]
    return Curves(points, offsets)


def _items(name: str, items: pa.Array, bands: Sequence[str]) -> np.ndarray:
    """One column of the photometry, as points hold it."""
    if name not in _LABELS:
        return as_numpy(items.fill_null(0) if name == "template" and items.null_count else items)
    known = bands if name == "band" else KINDS
    positions = positions_in(items, known)
    if (unknown := positions == len(known)).any():
        label = items[int(unknown.argmax())].as_py()
        raise InputError(f"a packet has the unknown {name} {label!r}: ours are {', '.join(known)}")
    return positions


def _context(packets: pa.RecordBatch) -> np.ndarray:
    context = unknown_context(len(packets))
    for name in (*_SURROUNDINGS, *GIVEN):
        context[name] = as_numpy(packets.column(name))
    for name in _TEXTS:
        context[name] = [(text or "").encode() for text in packets.column(name).to_pylist()]
    context["redshift_origin"] = positions_in(packets.column("redshift_origin"), REDSHIFT_ORIGINS)
    context["solar_system"] = positions_in(packets.column("status"), STATUSES) == SOLAR_SYSTEM

    # Rubin measures its reference at the source itself, which old packets leave unsaid.
    from_rubin = positions_in(packets.column("survey"), ["lsst"]) == 0
    unsaid = np.isfinite(context["reference_mag"]) & np.isnan(context["reference_arcsec"])
    context["reference_arcsec"][from_rubin & unsaid] = 0

    locate(context, as_numpy(packets.column("ra")), as_numpy(packets.column("dec")), dust=None)
    return context


def positions_in(labels: pa.Array, known: Sequence[str]) -> np.ndarray:
    """Where each label is in `known`; its length for any other, and for null."""
    coded = labels.dictionary_encode(null_encoding="encode")
    distinct = coded.dictionary.to_pylist()
    positions = [known.index(label) if label in known else len(known) for label in distinct]
    return np.array(positions, int)[as_numpy(coded.indices)]
