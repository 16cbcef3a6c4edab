"""The compiled reader of Avro records. By a plan, it keeps a few fields and skips the rest.

The bytes are untrusted and numba checks no index, so every read is checked against `end` here.
Each pass of a loop consumes a byte or a row, so the time is bounded by the input's length.
"""

from __future__ import annotations

import numpy as np

from broker_module.avro.limits import MAX_ROWS, MAX_SCHEMA_DEPTH
from broker_module.compiled import kernel, step

# One instruction of a plan.
INSTRUCTION = np.dtype(
    [
        ("op", "i8"),
        ("size", "i8"),  # see each op
        ("null", "i8"),  # for a value in a union with null, the byte that says null; else -1
        ("place", "i8"),  # where a value goes
        ("cell", "i8"),  # which of that record's cells
        ("form", "i8"),  # and as what
        ("jump", "i8"),  # the instruction to go on from
    ]
)
(
    SKIP,  # `size` bytes
    SKIP_OPTIONALS,  # a run of nullable values; each four bits of `size` are the width of one
    LONG,
    BOOLEAN,
    FLOAT,
    DOUBLE,
    STRING,  # kept in `size` cells
    BRANCH,  # of a union with `size` branches: a JUMP for each follows
    JUMP,
    BLOCK,  # of an array or map `size` levels deep; `jump` leaves it
    NEXT,  # item of that block; `jump` is its BLOCK
    NEW_ROW,  # of table `size`
) = range(12)
NOWHERE, IN_HEAD, IN_TRIGGER, IN_ROW = range(4)
AS_FLOAT, AS_INTEGER, AS_TEXT = range(3)

# What `project` returns in place of a position.
TRUNCATED, CORRUPT, TOO_MANY_ROWS, NO_ROOM = -1, -2, -3, -4

_ZERO, _UNKNOWN = ord("0"), ord("?")


@step(forceinline=True)
def _byte(data: np.ndarray, at: int) -> int:
    return np.int64(data[np.uint64(at)])  # type: ignore[return-value]


@step(forceinline=True)
def _long(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """A zigzag varint, and the position after it or a fault."""
    bits = shift = 0
    while at < end:
        byte = _byte(data, at)
        at += 1
        bits |= (byte & 0x7F) << shift
        if byte < 0x80:
            return ((bits >> 1) & 0x7FFF_FFFF_FFFF_FFFF) ^ -(bits & 1), at
        shift += 7
        if shift > 63:
            return 0, CORRUPT
    return 0, TRUNCATED


@step(forceinline=True)
def _little_endian(data: np.ndarray, at: int, size: int) -> int:
    bits = 0
    for i in range(size):
        bits |= _byte(data, at + i) << (8 * i)
    return bits


@step(forceinline=True)
def _integer_cell(value: int, form: int) -> int:
    if form == AS_FLOAT:
        return np.float64(value).view(np.int64)  # type: ignore[return-value]
    if form == AS_TEXT:
        return _ZERO + value if 0 <= value <= 9 else _UNKNOWN
    return value


@step(forceinline=True)
def _float_cell(value: float, form: int) -> int:
    if form == AS_FLOAT:
        return np.float64(value).view(np.int64)  # type: ignore[return-value]
    return int(value) if abs(value) < 2.0**63 else 0


@step(forceinline=True)
def _clear(records: np.ndarray, index: int) -> None:
    for cell in range(records.shape[1]):
        records[index, cell] = records[0, cell]


@kernel
def project(
    data: np.ndarray,
    at: int,
    end: int,
    plan: np.ndarray,
    heads: np.ndarray,
    head: int,
    rows: np.ndarray,
    trigger: int,
) -> tuple[int, int]:
    """Read the record at `data[at:end]` into `heads[head]` and into `rows` from `trigger` on.

    Both are tables of int64 cells whose record 0 holds the nulls. Returns the position after the
    record, or a fault, and the first free row.
    """
    if head >= len(heads) or trigger >= len(rows):
        return NO_ROOM, 0
    _clear(heads, head)
    _clear(rows, trigger)
    items_left = np.empty(MAX_SCHEMA_DEPTH + 1, np.int64)
    row = trigger
    counter = 0
    while counter < len(plan):
        this = plan[np.uint64(counter)]
        op, size = this.op, this.size
        counter += 1

        if op == SKIP_OPTIONALS:
            null = this.null
            while size:
                if at >= end:
                    return TRUNCATED, 0
                tag = _byte(data, at)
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
            tag = _byte(data, at)
            at += 1
            if tag == this.null:
                continue
            if tag != 2 - this.null:
                return CORRUPT, 0

        if op == SKIP:
            at += size
            if at > end:
                return TRUNCATED, 0
            continue
        if op == JUMP:
            counter = this.jump
            continue
        if op == NEXT:
            items_left[size] -= 1
            empty = counter == this.jump + 2  # items of no bytes need not be counted out
            counter = this.jump + (1 if items_left[size] > 0 and not empty else 0)
            continue
        if op == NEW_ROW:
            row += 1
            if row - trigger >= MAX_ROWS:
                return TOO_MANY_ROWS, 0
            if row >= len(rows):
                return NO_ROOM, 0
            _clear(rows, row)
            rows[row, 0] = size
            continue

        if op == DOUBLE:
            if at + 8 > end:
                return TRUNCATED, 0
            value = _float_cell(np.int64(_little_endian(data, at, 8)).view(np.float64), this.form)
            at += 8
        elif op == FLOAT:
            if at + 4 > end:
                return TRUNCATED, 0
            single = np.uint32(_little_endian(data, at, 4)).view(np.float32)
            value = _float_cell(np.float64(single), this.form)
            at += 4
        elif op == BOOLEAN:
            if at >= end:
                return TRUNCATED, 0
            value = _integer_cell(1 if _byte(data, at) else 0, this.form)
            at += 1
        else:
            value, at = _long(data, at, end)
            if at < 0:
                return at, 0
            if op == BRANCH:
                if not 0 <= value < size:
                    return CORRUPT, 0
                counter += value
                continue
            if op == BLOCK:
                if value < 0:  # then the block's length in bytes follows
                    value, at = -value, _long(data, at, end)[1]
                    if at < 0:
                        return at, 0
                items_left[size] = value
                if value == 0:
                    counter = this.jump
                continue
            if op == STRING:
                length = value
                if length < 0:
                    return CORRUPT, 0
                if length > end - at:
                    return TRUNCATED, 0
                value = _little_endian(data, at, min(length, 8 * min(size, 1)))
                for i in range(1, size):  # only a head has names of several cells
                    rest = min(length - 8 * i, 8)
                    heads[head, this.cell + i] = _little_endian(data, at + 8 * i, rest)
                at += length
            elif this.place != NOWHERE:
                value = _integer_cell(value, this.form)

        if this.place == IN_HEAD:
            heads[head, this.cell] = value
        elif this.place != NOWHERE:
            rows[row if this.place == IN_ROW else trigger, this.cell] = value
    return (at if at <= end else TRUNCATED), row + 1
