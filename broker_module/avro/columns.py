"""Avro records as an Arrow batch, through the compiled reader: the inverse of `writer.encode`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from broker_module.avro import reader, values
from broker_module.avro.containers import Block
from broker_module.avro.limits import BadMessageError
from broker_module.avro.plan import Target, compile_plan
from broker_module.avro.schema import WriterSchema
from broker_module.compiled.arrow import lists, numbers

_NULL = np.int64(-(2**63) + 1)  # in any cell; as a double it is a subnormal that no result has


class ColumnReader:
    """Reads the fields of `wanted` by name, from under the path `prefix`; absent ones are null.

    They may be numbers, times, text, structs, and lists of any of these but lists.
    """

    def __init__(self, written: WriterSchema, wanted: pa.Schema, prefix: str = "") -> None:
        self._wanted = wanted
        self._prefix = prefix
        self._targets: dict[str, Target] = {}
        self._tables: dict[str, int] = {}
        self._widths = [0]  # the cells in use, of the head and then of each table's rows
        for field in wanted:
            self._place(prefix + field.name, field.type, 0)
        self._plan = compile_plan(written.root, self._targets, self._tables)
        self._rows = np.full((1024, max(self._widths[1:], default=1)), _NULL)

    def _place(self, path: str, kind: pa.DataType, table: int) -> None:
        if pa.types.is_struct(kind):
            for field in kind:
                self._place(f"{path}.{field.name}", field.type, table)
            return
        form = _FORMS.get(kind, values.AS_INTEGER)
        place = values.IN_ROW if table else values.IN_HEAD
        self._targets[path] = Target(place, self._widths[table], form)
        self._widths[table] += 1
        if pa.types.is_list(kind):
            self._tables[path] = len(self._widths)
            self._widths.append(1)  # a row's first cell is the number of its table
            self._place(path + "[]", kind.value_type, self._tables[path])

    def read(self, blocks: Sequence[Block]) -> pa.RecordBatch:
        """The records of these blocks, or `BadMessageError`."""
        data = np.frombuffer(b"".join(each.data[each.start : each.stop] for each in blocks), "u1")
        if (count := sum(block.size for block in blocks)) > len(data):
            raise BadMessageError("a block claims more records than it has bytes")
        heads = np.full((count + 1, self._widths[0]), _NULL)
        row_offsets = [1]
        at = stop = 0
        for block in blocks:
            stop += block.stop - block.start
            for _ in range(block.size):
                at = self._read_record(data, at, stop, heads, row_offsets)
            if at != stop:
                raise BadMessageError("bytes are left over: a record does not follow its schema")
        found = _Cells(data, heads[1:], self._rows[1 : row_offsets[-1]], np.array(row_offsets) - 1)
        return pa.RecordBatch.from_arrays(
            self._fields(found, self._prefix, self._wanted, found.heads), schema=self._wanted
        )

    def _read_record(
        self, data: np.ndarray, at: int, stop: int, heads: np.ndarray, row_offsets: list[int]
    ) -> int:
        while True:
            end, free = reader.project(
                data, at, stop, self._plan,
                heads, len(row_offsets), self._rows, row_offsets[-1], stop - at + 1,
            )  # fmt: skip
            if end != reader.NO_ROOM:
                break
            self._rows = reader.doubled(self._rows)
        if end < 0:
            raise BadMessageError("a record is truncated, or does not follow its schema")
        row_offsets.append(free)
        return end

    def _fields(
        self, found: _Cells, prefix: str, fields: Iterable[pa.Field], records: np.ndarray
    ) -> list[pa.Array]:
        return [self._column(found, prefix + field.name, field.type, records) for field in fields]

    def _column(self, found: _Cells, path: str, kind: pa.DataType, records: np.ndarray) -> pa.Array:
        if pa.types.is_struct(kind):
            parts = self._fields(found, f"{path}.", kind, records)
            return pa.StructArray.from_arrays(parts, fields=list(kind))
        cells = records[:, self._targets[path].cell]
        valid = cells != _NULL
        if pa.types.is_list(kind):
            which = np.flatnonzero(found.tables == self._tables[path])
            items = self._column(found, path + "[]", kind.value_type, found.rows.take(which, 0))
            return lists(np.searchsorted(which, found.row_offsets), items, valid)
        if pa.types.is_string(kind):
            return found.texts(cells, valid)
        if pa.types.is_floating(kind):
            return numbers(cells.copy().view(np.float64), valid)
        return numbers(cells, valid).cast(kind)


_FORMS = {pa.float64(): values.AS_FLOAT, pa.string(): values.AS_SPAN}


class _Cells:
    """What the reader made of some records."""

    def __init__(
        self, data: np.ndarray, heads: np.ndarray, rows: np.ndarray, row_offsets: np.ndarray
    ) -> None:
        self.data = data
        self.heads = heads
        self.rows = rows
        self.row_offsets = row_offsets
        self.tables = rows[:, 0].copy()

    def texts(self, cells: np.ndarray, valid: np.ndarray) -> pa.Array:
        # Cut the data at both ends of each string, and take every other piece.
        ends = np.column_stack(np.divmod(cells[valid], values.SPAN_BASE)).cumsum(axis=1)
        buffers = [None, pa.py_buffer(np.append(0, ends).astype(np.int32)), pa.py_buffer(self.data)]
        pieces = pa.Array.from_buffers(pa.binary(), ends.size, buffers)
        return pieces.take(numbers(2 * np.cumsum(valid) - 1, valid)).cast(pa.string())
