"""Packets and results of any release, or saved again by another program, in today's columns."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broker_module.compiled.arrow import as_numpy, lists
from broker_module.errors import InputError
from broker_module.packets.schema import ARROW_SCHEMA, PHOTOMETRY

_NULLS = dict.fromkeys(ARROW_SCHEMA.names)
_NULL_PHOTOMETRY = dict.fromkeys(column.name for column in PHOTOMETRY)


def all_optional(schema: pa.Schema) -> pa.Schema:
    return pa.schema([field.with_nullable(True) for field in schema])


_ANY_PACKET = all_optional(ARROW_SCHEMA)


def conformed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """The batch under `schema`. Fields that it lacks are null, and others are left out."""
    present = dict(zip(batch.schema.names, batch.columns))
    if "flags" in present and not pa.types.is_nested(present["flags"].type):  # as CSV has them
        flags = [(text or "").split() for text in present["flags"].to_pylist()]
        present["flags"] = pa.array(flags, schema.field("flags").type)
    columns = _fields(present, schema, len(batch))
    for field, values in zip(schema, columns):
        if values.null_count and not field.nullable:
            raise ValueError(f"a packet has no `{field.name}`")
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def with_every_field(packet: dict[str, Any]) -> dict[str, Any]:
    """The same for one packet that is a dict."""
    return _NULLS | packet | {"photometry": _NULL_PHOTOMETRY | packet["photometry"]}


def as_packets(rows: pa.RecordBatch) -> pa.RecordBatch:
    """Packets, or results in a packet's columns: each under its own id, with no photometry."""
    if rows.schema.equals(ARROW_SCHEMA):
        return rows
    given = {
        n for n, values in zip(rows.schema.names, rows.columns) if values.null_count < len(rows)
    }
    if len(rows) and not {"object_id", "status"} <= given:
        raise InputError("these are neither packets nor results: run `enrich` or `fit` first")
    if len(rows) and "mjd" not in given:
        raise InputError("these results do not say when each source was last seen: fit them again")
    columns = dict(zip(_ANY_PACKET.names, conformed(rows, _ANY_PACKET).columns))
    empty = np.zeros(len(rows) + 1)
    if "flags" not in given:
        columns["flags"] = lists(empty, pa.nulls(0, pa.string()))
    if "matched_ids" not in given:
        columns["matched_ids"] = lists(np.arange(len(rows) + 1), columns["object_id"])
    if "photometry" not in given:
        none = [lists(empty, pa.nulls(0, field.type.value_type)) for field in PHOTOMETRY]
        columns["photometry"] = pa.StructArray.from_arrays(none, fields=list(PHOTOMETRY))
    return pa.RecordBatch.from_arrays(list(columns.values()), schema=_ANY_PACKET)


def list_lengths(column: pa.Array) -> np.ndarray:
    """How many items each row has; 0 if it is null."""
    return np.nan_to_num(as_numpy(pc.list_value_length(column).cast(pa.float64()))).astype(int)


def _fields(present: dict[str, pa.Array], fields: Iterable[pa.Field], size: int) -> list[pa.Array]:
    return [_as_type(present.get(field.name, pa.nulls(size)), field.type) for field in fields]


def _as_type(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """A column as today's type, with null for the fields that it lacks at any depth.

    The cast of older pyarrow cannot do that.
    """
    if values.type == kind:
        return values
    if values.null_count == len(values):
        return pa.nulls(len(values), kind)
    if not pa.types.is_nested(kind):
        return values.cast(kind)
    if pa.types.is_struct(kind):
        present = {field.name: part for field, part in zip(values.type, values.flatten())}
        parts = _fields(present, kind, len(values))
        return pa.StructArray.from_arrays(parts, fields=list(kind), mask=values.is_null())
    items = _as_type(values.flatten(), kind.value_type)
    return lists(np.append(0, list_lengths(values).cumsum()), items, as_numpy(values.is_valid()))
