"""The classes of `fields.py` as Arrow types."""

from __future__ import annotations

import dataclasses
from datetime import datetime
from typing import Any, Union, get_args, get_origin

import pyarrow as pa

from broker_module.schema.fields import LONG, FitFields

TIME = pa.timestamp("ms", "UTC")
_SCALARS = {
    bool: pa.bool_(),
    int: pa.int32(),
    float: pa.float64(),
    str: pa.string(),
    datetime: TIME,
}


def field(name: str, kind: pa.DataType, doc: str, nullable: bool = True) -> pa.Field:
    """An Arrow field that carries its meaning."""
    return pa.field(name, kind, nullable, metadata={"doc": doc})


def arrow_fields(record: type) -> list[pa.Field]:
    """The fields of one of the classes, in order."""
    fields = []
    for entry in dataclasses.fields(record):
        kind, *marks, doc = get_args(entry.type)
        nullable = get_origin(kind) is Union
        kind = get_args(kind)[0] if nullable else kind
        fields.append(
            field(entry.name, pa.int64() if LONG in marks else _arrow(kind), doc, nullable)
        )
    return fields


def _arrow(kind: Any) -> pa.DataType:
    if get_origin(kind) is list:
        return pa.list_(_arrow(get_args(kind)[0]))
    return _SCALARS[kind] if kind in _SCALARS else pa.struct(arrow_fields(kind))


FIELDS = arrow_fields(FitFields)
TYPES = {entry.name: entry.type for entry in FIELDS}
