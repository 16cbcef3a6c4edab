"""The compiled reader of Avro records. By a plan, it keeps a few fields and skips the rest.

The bytes are untrusted and numba checks no index, so every read is checked against `end`. Each
pass of a loop consumes a byte or a row, so the time is bounded by the input's length.

Long arrays are most of the work, and their rows come in a few *shapes*: the same fields are null,
and the numbers and strings have the same lengths. So while it follows the plan through a row, the
reader marks the bits that steered it. A later row that agrees in those bits has its values at the
same places, and is read from there directly.
"""

from __future__ import annotations

import numpy as np

from broker_module.avro import values as v
from broker_module.avro.limits import MAX_SCHEMA_DEPTH
from broker_module.avro.values import (
    CORRUPT,
    TRUNCATED,
    byte_at,
    little_endian,
    read_long,
    read_value,
)
from broker_module.compiled import kernel, step

# What `project` returns in place of a position, besides TRUNCATED and CORRUPT.
TOO_MANY_ROWS = -3
NO_ROOM = -4
REFUSED = -5

# Room for the shapes of one array. Rows that do not fit are read by the plan.
_SHAPES = 16
_SHAPE_BYTES = 1024
_SHAPE_READS = 32
_VECTOR_BYTES = 64
_SHAPE = np.dtype([("example", "i8"), ("length", "i8"), ("n_reads", "i8")])
_READ = np.dtype([("instruction", "i8"), ("offset", "i8")])
_WHOLE_BYTE = 0xFF
_MORE_FOLLOWS = 0x80  # the bit that makes a varint longer


def doubled(table: np.ndarray) -> np.ndarray:
    """A table of cells with twice the room, for when `project` finds none."""
    larger = np.empty((2 * len(table), table.shape[1]), np.int64)
    larger[: len(table)] = table
    return larger


@step(forceinline=True)
def _clear(records: np.ndarray, index: int) -> None:
    for cell in range(records.shape[1]):
        records[index, cell] = records[0, cell]


@step(forceinline=True)
def _mark(marks: np.ndarray, shape: int, offset: int, bits: int) -> None:
    marks[np.uint64(shape), np.uint64(offset & (_SHAPE_BYTES - 1))] = bits


@step
def _shape_at(
    data: np.ndarray, at: int, end: int, shapes: np.ndarray, marks: np.ndarray, count: int
) -> int:
    """Which of the first `count` shapes the row here has, or -1."""
    for index in range(count):
        shape = shapes[index]
        differences = np.uint8(0)
        if at + shape.length <= end:
            # No bit is marked after a row's end, so whole vectors can be compared.
            for i in range(min((shape.length + _VECTOR_BYTES - 1) & -_VECTOR_BYTES, end - at)):
                # Unsigned indices cannot wrap, so the loop vectorises.
                changed = data[np.uint64(at + i)] ^ data[np.uint64(shape.example + i)]
                differences = np.uint8(differences | (changed & marks[index, np.uint64(i)]))
            if differences == 0:
                return index
    return -1


@kernel
def project(
    data: np.ndarray,
    at: int,
    end: int,
    plan: np.ndarray,
    heads: np.ndarray,
    head: int,
    rows: np.ndarray,
    first_row: int,
    max_rows: int,
) -> tuple[int, int]:
    """Read the record at `data[at:end]` into `heads[head]`, and into `rows` from `first_row` on.

    Both are tables of cells whose record 0 holds the nulls. Returns the position after the record
    and the first free row; or else a fault, and with REFUSED the number of the reason.
    """
    if head >= len(heads) or first_row >= len(rows):
        return NO_ROOM, 0
    _clear(heads, head)
    _clear(rows, first_row)
    items_left = np.empty(MAX_SCHEMA_DEPTH + 1, np.int64)
    # Shape number `known` is the one being learned. The last is never kept.
    shapes = np.empty(_SHAPES, _SHAPE)
    reads = np.empty((_SHAPES, _SHAPE_READS), _READ)
    marks = np.empty((_SHAPES, _SHAPE_BYTES), np.uint8)
    row = first_row
    row_start = at
    counter = table = known = n_reads = 0
    while counter < len(plan):
        this = plan[np.uint64(counter)]
        op = this.op
        size = this.size
        counter += 1

        if op == v.SKIP_OPTIONALS:
            null = this.null
            while size:
                if at >= end:
                    return TRUNCATED, 0
                tag = byte_at(data, at)
                _mark(marks, known, at - row_start, _WHOLE_BYTE)
                if tag == 2 - null:
                    at += size & 15
                elif tag != null:
                    return CORRUPT, 0
                at += 1
                size >>= 4
            continue

        if this.null >= 0:
            if at >= end:
                return TRUNCATED, 0
            tag = byte_at(data, at)
            _mark(marks, known, at - row_start, _WHOLE_BYTE)
            at += 1
            if tag == this.null:
                continue
            if tag != 2 - this.null:
                return CORRUPT, 0

        start = at
        if op <= v.KEY:
            value, at = read_value(data, start, end, plan, counter - 1)
            if at < 0:
                return at, 0
            if op >= v.STRING:
                length, text = read_long(data, start, end)
                for i in range(start, text):
                    _mark(marks, known, i - row_start, _WHOLE_BYTE)
                if op == v.KEY and (value != size or length != this.cell):
                    counter = this.jump
                for i in range(1, size if op == v.NAME else 0):
                    rest = length - 8 * i if length - 8 * i < 8 else 8
                    heads[head, this.cell + i] = little_endian(data, text + 8 * i, rest)
            elif op >= v.LONG or this.form == v.AS_FLAG:
                bits = _WHOLE_BYTE if this.form == v.AS_FLAG else _MORE_FOLLOWS
                for i in range(start, at):
                    _mark(marks, known, i - row_start, bits)
                counter += size  # past an enum's symbols
            if this.place == v.NOWHERE or (this.form == v.AS_FLAG and value == 0):
                continue
            if this.place == v.IN_HEAD:
                heads[head, this.cell] = value
            elif this.place == v.IN_FIRST_ROW:
                rows[first_row, this.cell] = value
            else:
                rows[row, this.cell] = value
                read = reads[known, n_reads % _SHAPE_READS]
                read.instruction = counter - 1 - size
                read.offset = start - row_start
                n_reads += 1
        elif op <= v.BLOCK:
            value, at = read_long(data, at, end)
            if op == v.BLOCK and value < 0:  # then the block's length in bytes follows
                value = -value
                at = read_long(data, at, end)[1]
            if at < 0:
                return at, 0
            for i in range(start, at):
                _mark(marks, known, i - row_start, _WHOLE_BYTE)
            if op == v.BLOCK:
                items_left[size] = value
                if this.place == v.IN_HEAD:
                    heads[head, this.cell] = 1
                counter = counter if value else this.jump
            elif 0 <= value < size:
                counter += value
            else:
                return CORRUPT, 0
        elif op == v.NEW_ROW:
            row += 1
            if row - first_row >= max_rows:
                return TOO_MANY_ROWS, 0
            if row >= len(rows):
                return NO_ROOM, 0
            _clear(rows, row)
            rows[row, 0] = size
            if counter != table:
                table = counter
                known = 0
            found = _shape_at(data, at, end, shapes, marks, known)
            if found < 0:
                row_start = at
                n_reads = 0
                for i in range(_SHAPE_BYTES):
                    _mark(marks, known, i, 0)
                continue
            for i in range(shapes[found].n_reads):
                read = reads[found, i]
                value, after = read_value(data, at + read.offset, end, plan, read.instruction)
                if after < 0:
                    return after, 0
                rows[row, plan[read.instruction].cell] = value
            at += shapes[found].length
            counter = this.jump
        elif op == v.END_ROW:
            shape = shapes[known]
            shape.example = row_start
            shape.length = at - row_start
            shape.n_reads = n_reads
            if at <= end and shape.length <= _SHAPE_BYTES and n_reads <= _SHAPE_READS:
                known += known < _SHAPES - 1
        elif op == v.NEXT:
            items_left[size] -= 1
            empty = counter == this.jump + 2  # items of no bytes need not be counted out
            counter = this.jump + (1 if items_left[size] > 0 and not empty else 0)
        elif op == v.JUMP:
            counter = this.jump
        elif op == v.SKIP:
            at += size
            if at > end:
                return TRUNCATED, 0
        else:
            return REFUSED, size
    return (at if at <= end else TRUNCATED), row + 1
