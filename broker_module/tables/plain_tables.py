"""The short way in, for a table that is in our own names, units and types already.

It accepts only what `TableReader` would leave as it is, and raises `NotPlain` for all else.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broker_module.compiled.arrow import as_numpy, numbers
from broker_module.errors import InputError
from broker_module.model.rainbow import Model
from broker_module.photometry import Curves
from broker_module.tables.columns import HEADER, count_known, plain
from broker_module.tables.context import RANGES
from broker_module.tables.layouts import FAILURES, PLAIN
from broker_module.tables.packing import KIND_NUMBERS, group_rows, pack
from broker_module.tables.rows import ODD_ID, Rows, floats, whole
from broker_module.tables.sheet import Sheet
from broker_module.tables.texts import distinct, is_text, run_starts, translated


class NotPlain(Exception):  # noqa: N818
    """The table needs reading."""


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind)


def _is_label(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return is_text(kind) or pa.types.is_integer(kind)


_MEASURED = ("mjd", "flux", "flux_err")
_MARKS = {"detected": pa.types.is_boolean, "distrusted": pa.types.is_boolean}
_TYPES = {
    **dict.fromkeys(("object_id", "band", "kind"), _is_label),
    **dict.fromkeys((*_MEASURED, *RANGES), _is_number),
    **_MARKS,
    "template": pa.types.is_integer,
}
_FAILURES = {failure.column for failure in FAILURES}


class PlainTable:
    """Object `i` is `ids[i]`, and has the points from `offsets[i]` to before `offsets[i + 1]`."""

    def __init__(self, rows: Rows, model: Model) -> None:
        names = rows.names
        for name, column in zip(names, rows.table.columns):
            if name in _TYPES:
                has_gaps = column.null_count and _TYPES[name] is not _is_number
                if has_gaps or name in rows.units or not _TYPES[name](column.type):
                    raise NotPlain
            elif count_known([name], ()) or plain(name) in _FAILURES or name.startswith(HEADER):
                raise NotPlain
        if "object_id" not in names or "mjd" not in names or Sheet(rows, {}).layout is not PLAIN:
            raise NotPlain
        if absent := [name for name in ("band", *_MEASURED) if names.count(name) != 1]:
            raise InputError(f"the table has no column {', '.join(absent)}: it has {names}")

        self._table = rows.table.select([name for name in _TYPES if name in names])
        self._bands = {name: number for number, name in enumerate(model.band_names)}
        self.ids, self.offsets, self._order = _grouped(self._table["object_id"])
        if not pa.types.is_integer(self.ids.type):
            odd = pc.match_substring_regex(self.ids, ODD_ID + r"|^$|\d[eE]\+\d")
            if pc.any(odd).as_py():
                raise NotPlain
        if self._order is not None:
            self._table = self._table.combine_chunks()  # or each slice's `take` would

    def slice(self, start: int, stop: int) -> tuple[Curves, dict[str, np.ndarray]]:
        """The curves of these objects, and what the table says of each."""
        span = slice(self.offsets[start], self.offsets[stop])
        ends = self.offsets[start : stop + 1] - span.start
        order = self._order
        part = self._table[span] if order is None else self._table.take(numbers(order[span]))
        names = part.column_names
        columns = {name: _uncopied(part[name]) for name in _MEASURED}
        columns["band"] = _numbered(part["band"], self._bands)
        if "kind" in names:
            columns["kind"] = _numbered(part["kind"], KIND_NUMBERS)
        for name in set(_MARKS).intersection(names):
            columns[name] = as_numpy(whole(part[name])).view(np.uint8)
        if "template" in names:
            columns["template"] = floats(part["template"])
        given = set(RANGES).intersection(names) if len(part) else ()
        facts = {role: _one_each(role, floats(part[role]), ends) for role in given}
        return pack(ends, **columns), facts


def _uncopied(column: pa.ChunkedArray) -> np.ndarray:
    values = as_numpy(whole(column).cast(pa.float64(), safe=False))
    values.flags.writeable = False  # or the kernel would compile anew for each mix of the two
    return values


def _one_each(role: str, values: np.ndarray, ends: np.ndarray) -> np.ndarray:
    least, most = np.fmin.reduceat(values, ends[:-1]), np.fmax.reduceat(values, ends[:-1])
    low, high = RANGES[role]
    if ((least < most) | (least < (0 if role == "ra" else low)) | (most > high)).any():
        raise NotPlain
    return most


def _decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def _encoded(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """The distinct values in order of appearance, and each row's place among them."""
    chunks = _decoded(column).dictionary_encode().chunks
    if not chunks:
        return pa.nulls(0, _decoded(column).type), np.zeros(0, np.int32)
    return chunks[-1].dictionary, np.concatenate([as_numpy(chunk.indices) for chunk in chunks])


def _grouped(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray, np.ndarray | None]:
    """The ids, where each one's rows start, and the rows in that order; None if they are in it.

    Most tables keep an object's rows together, and comparing neighbours is quicker than hashing.
    """
    starts, done = [np.zeros(0, np.int64)], 0
    for chunk in filter(len, column.chunks):
        starts.append(done + _runs(chunk))
        done += len(chunk)
    firsts = np.concatenate(starts)
    if 0 < 2 * len(firsts) <= len(column):
        ids, owner = _encoded(column.take(numbers(firsts)))
        firsts = firsts[np.append(True, owner[1:] != owner[:-1])]  # a run may span chunks
        if len(ids) == len(firsts):
            return ids, np.append(firsts, len(column)), None
    ids, owner = _encoded(column)
    offsets, rows = np.zeros(len(ids) + 1, np.int64), np.empty(len(owner), np.int64)
    group_rows(owner, offsets, rows)
    return ids, offsets, rows


def _runs(chunk: pa.Array) -> np.ndarray:
    """Where each run of one value starts."""
    if is_text(chunk.type):
        return run_starts(chunk)
    codes = chunk.indices if pa.types.is_dictionary(chunk.type) else chunk
    return np.append(0, np.flatnonzero(as_numpy(pc.not_equal(codes[1:], codes[:-1]))) + 1)


def _numbered(column: pa.ChunkedArray, meanings: Mapping[Any, int]) -> np.ndarray:
    cells = whole(column)
    if len(cells) and is_text(cells.type) and (found := distinct(cells)):
        labels, places = [cells[row].as_py() for row in found[0].tolist()], found[1]
    else:
        cells = cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode()
        labels, places = cells.dictionary.to_pylist(), as_numpy(cells.indices.cast("int32"))
    if not all(label in meanings for label in labels):
        raise NotPlain
    return translated(places, [meanings[label] for label in labels])
