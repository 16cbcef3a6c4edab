"""Each survey's minimal schema, which has only the fields that we read, and a writer for it.

Simulated alerts use it, and so do alerts replayed from Parquet.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from broker_module.alerts.conversion import Raw, Survey, cell_name, offset_of
from broker_module.avro.containers import encode_long
from broker_module.avro.varint import write_long
from broker_module.compiled import kernel

_DOUBLE, _LONG, _BOOLEAN, _TEXT = range(4)
_WRITERS = {"double": _DOUBLE, "long": _LONG, "boolean": _BOOLEAN, "string": _TEXT}
_AVRO_TYPES = {
    "double": "double",
    "long": "long",
    "label": "long",
    "boolean": "boolean",
    "flag": "boolean",
    "word": "string",
    "name": "string",
}
_NULL, _PRESENT = 0, 2  # the two branches of a union, as Avro writes them
_UNKNOWN = ord("?")


class _Record(NamedTuple):
    """One record of the minimal schema. Its fields are written in this order."""

    head: dict[str, str]  # fields of the alert's head, by path
    row: Mapping[str, str]  # fields of a photometry row, by name
    inner: list[str]  # the paths of the records and arrays in it


def _record(survey: Survey, path: str) -> _Record:
    prefix = f"{path}." if path else ""
    paths = [*(f"{table}." for table in survey.tables), *survey.head]
    below = [each.removeprefix(prefix) for each in paths if each.startswith(prefix)]
    return _Record(
        {each: kind for each, kind in survey.head.items() if each.rpartition(".")[0] == path},
        survey.tables.get(path, {}),
        list(dict.fromkeys(prefix + each.partition(".")[0] for each in below if "." in each)),
    )


@cache
def schema(survey: Survey) -> str:
    """The minimal schema, as JSON."""

    def describe(path: str) -> dict[str, Any]:
        head, row, inner = _record(survey, path)
        types = {each: ["null", _AVRO_TYPES[kind]] for each, kind in {**head, **row}.items()}
        parts = [*types.items(), *((each, describe(each)) for each in inner)]
        fields = [{"name": each.rpartition(".")[2], "type": kind} for each, kind in parts]
        record = {"type": "record", "name": path.replace(".", "_") or "alert", "fields": fields}
        return {"type": "array", "items": record} if path in survey.histories else record

    alert = describe("") | {"namespace": f"rainbow.{survey.name}"}
    return json.dumps(alert, separators=(",", ":"))


def encode(survey: Survey, raw: Raw) -> list[bytes]:
    """Each alert's record under the minimal schema."""
    return [b"".join(parts) for parts in zip(*_pieces(survey, raw, ""))]


def _pieces(survey: Survey, raw: Raw, path: str) -> Iterator[Sequence[bytes]]:
    """The parts of the record or array at `path`, in order. Each has an item for every alert."""
    head, row, inner = _record(survey, path)
    if head:
        each = np.arange(len(raw.heads) + 1)
        yield _encode(raw.heads, each[:-1], each, head)
    if row:
        which = np.flatnonzero(raw.rows["table"] == list(survey.tables).index(path))
        bounds = np.searchsorted(which, raw.offsets)
        items = _encode(raw.rows, which, bounds, row)
        if path in survey.histories:
            items = [
                encode_long(count) + rows + b"\0" if count else b"\0"
                for count, rows in zip(np.diff(bounds).tolist(), items)
            ]
        yield items
    for part in inner:
        yield from _pieces(survey, raw, part)


def _encode(
    records: np.ndarray, which: np.ndarray, bounds: np.ndarray, fields: Mapping[str, str]
) -> Sequence[bytes]:
    """The fields of `records[which]`, joined in the runs that `bounds` marks."""
    dtype = records.dtype
    cells = [(_WRITERS[_AVRO_TYPES[kind]], cell_name(name, kind)) for name, kind in fields.items()]
    columns = np.array([(how, offset_of(dtype, name), dtype[name].itemsize) for how, name in cells])
    out = np.empty(len(which) * int((columns[:, 2] + 3).sum()), np.uint8)
    ends = np.zeros(len(which) + 1, np.int64)
    _write(records.view(np.uint8), dtype.itemsize, which, columns, out, ends)
    data = out[: ends[-1]].tobytes()
    edges = ends[bounds].tolist()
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
            writer = columns[column, 0]
            start = which[i] * stride + columns[column, 1]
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
