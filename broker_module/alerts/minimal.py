"""Each survey's minimal schema, which has only the fields that we read, and a writer for it.

Simulated alerts use it, and so do alerts replayed from Parquet.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from broker_module.alerts.conversion import TRIGGER, Raw, Survey, offset_of
from broker_module.avro.containers import encode_long
from broker_module.avro.varint import write_long
from broker_module.compiled import kernel

_DOUBLE, _LONG, _BOOLEAN, _TEXT = range(4)
_WRITERS = {"double": _DOUBLE, "long": _LONG, "boolean": _BOOLEAN, "word": _TEXT, "name": _TEXT}
_NULL, _PRESENT = 0, 2  # the two branches of a union, as Avro writes them
_UNKNOWN = ord("?")


def _groups(survey: Survey) -> dict[str, list[str]]:
    """The paths under each top-level field: a head's first, then a row's."""
    groups: dict[str, list[str]] = {}
    for path in survey.paths:
        groups.setdefault(path.partition(".")[0], []).append(path)
    return groups


@cache
def schema(survey: Survey) -> str:
    """The minimal schema, as JSON."""

    def field(path: str) -> dict[str, Any]:
        kind = "string" if _WRITERS[survey.paths[path]] == _TEXT else survey.paths[path]
        return {"name": path.rpartition(".")[2], "type": ["null", kind]}

    fields = []
    for name, paths in _groups(survey).items():
        record = {"type": "record", "name": name, "fields": [field(path) for path in paths]}
        if paths == [name]:
            fields.append(field(name))
        elif name in list(survey.tables)[1:]:
            fields.append({"name": name, "type": {"type": "array", "items": record}})
        else:
            fields.append({"name": name, "type": record})
    alert = {"type": "record", "name": "alert", "namespace": f"rainbow.{survey.name}"}
    return json.dumps(alert | {"fields": fields}, separators=(",", ":"))


def encode(survey: Survey, raw: Raw) -> list[bytes]:
    """Each alert's record under the minimal schema."""
    pieces = []
    each = np.arange(len(raw.heads) + 1)
    for name, paths in _groups(survey).items():
        if in_head := {path: survey.head[path] for path in paths if path in survey.head}:
            pieces.append(_encode(raw.heads, each[:-1], each, in_head))
        if name in survey.tables:
            table = list(survey.tables).index(name)
            which = np.flatnonzero(raw.rows["table"] == table)
            bounds = np.searchsorted(which, raw.offsets)
            items = _encode(raw.rows, which, bounds, survey.tables[name])
            if table != TRIGGER:
                items = [
                    encode_long(count) + rows + b"\0" if count else b"\0"
                    for count, rows in zip(np.diff(bounds).tolist(), items)
                ]
            pieces.append(items)
    return [b"".join(parts) for parts in zip(*pieces)]


def _encode(
    records: np.ndarray, which: np.ndarray, bounds: np.ndarray, fields: Mapping[str, str]
) -> Sequence[bytes]:
    """The fields of `records[which]`, joined in the runs that `bounds` marks."""
    dtype = records.dtype
    columns = np.array(
        [
            (_WRITERS[kind], offset_of(dtype, name), dtype[name].itemsize)
            for name, kind in fields.items()
        ]
    )
    out = np.empty(len(which) * int((columns[:, 2] + 3).sum()), np.uint8)
    ends = np.zeros(len(which) + 1, np.int64)
    _write(records.view(np.uint8), dtype.itemsize, which, columns, out, ends)
    data, edges = out[: ends[-1]].tobytes(), ends[bounds].tolist()
    return [data[start:stop] for start, stop in zip(edges, edges[1:])]


@kernel
def _write(
    data: np.ndarray,
    stride: int,
    which: np.ndarray,
    columns: np.ndarray,
    out: np.ndarray,
    ends: np.ndarray,
) -> None:
    at = 0
    for i in range(len(which)):
        for column in range(len(columns)):
            writer, start = columns[column, 0], which[i] * stride + columns[column, 1]
            bits: Any = 0
            for k in range(8):
                bits |= np.int64(data[start + k]) << (8 * k)
            if writer == _DOUBLE:
                null = np.isnan(np.int64(bits).view(np.float64))
            else:
                null = bits == 0 and writer != _BOOLEAN
            out[at] = _NULL if null else _PRESENT
            at += 1
            if null:
                continue
            if writer == _LONG:
                at = write_long(out, at, bits)
            elif writer == _BOOLEAN:
                out[at] = bits != 0
                at += 1
            else:
                size = columns[column, 2]
                if writer == _TEXT:
                    while data[start + size - 1] == 0:
                        size -= 1
                    at = write_long(out, at, size)
                for k in range(size):
                    byte = data[start + k]  # text that was cut may not be valid UTF-8
                    out[at + k] = _UNKNOWN if writer == _TEXT and byte > 0x7F else byte
                at += size
        ends[i + 1] = at
