"""The instructions of the compiled reader, and its reading of one value into a cell.

A cell is an int64. It holds an integer, the bits of a double, or up to eight bytes of text.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from broker_module.compiled import step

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
    # These read a value.
    DOUBLE,
    FLOAT,
    BOOLEAN,
    LONG,
    ENUM,  # of `size` symbols; the `size` of each of as many instructions after it is one's cell
    # These begin with a length or a count.
    STRING,
    NAME,  # a string that is kept in `size` cells of the head
    KEY,  # of a map; `jump` unless it has `cell` bytes, and begins with the word `size`
    BRANCH,  # of a union with `size` branches: a JUMP for each follows
    BLOCK,  # of an array or map `size` levels deep; `jump` leaves it. Its cell is set to 1
    # These read nothing.
    SKIP,  # `size` bytes
    SKIP_OPTIONALS,  # a run of nullable values; each four bits of `size` are the width of one
    JUMP,
    NEXT,  # item of a block `size` levels deep; `jump` is its BLOCK
    NEW_ROW,  # of table `size`; `jump` is past its END_ROW
    END_ROW,
    REFUSE,  # the record, for the reason numbered `size`
) = range(17)
NOWHERE, IN_HEAD, IN_FIRST_ROW, IN_ROW = range(4)
(
    AS_FLOAT,
    AS_INTEGER,
    AS_TEXT,
    AS_LABEL,  # see `label`
    AS_FLAG,  # several fields share the cell, and it is not zero if any of them is true
    AS_SPAN,  # of a string: where it starts times SPAN_BASE, plus its length
) = range(6)
SPAN_BASE = 1 << 31

# What is returned in place of a position.
TRUNCATED = -1
CORRUPT = -2

_LABELS = 8191  # the most that Avro writes in two bytes; also a prime
_ZERO = ord("0")
_UNKNOWN = ord("?")


def word(text: str) -> int:
    """The first eight bytes of a string, as the number that stands for them in a cell."""
    return int.from_bytes(text.encode()[:8], "little")


@step
def label(text: Any, start: int, stop: int) -> int:
    """A small positive number that tells the name in these bytes from others; 0 if it is empty.

    A name of digits, from 1 to 8191, is its own label.
    """
    number = 0
    for at in range(start, stop):
        number = (10 * number + int(text[at]) - _ZERO) % _LABELS
    return label_of_number(number) if stop > start else 0


@step
def label_of_number(number: int) -> int:
    return (number - 1) % _LABELS + 1


@step(forceinline=True)
def byte_at(data: np.ndarray, at: int) -> int:
    return np.int64(data[np.uint64(at)])  # type: ignore[return-value]


@step(forceinline=True)
def read_long(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """A zigzag varint, and the position after it or a fault."""
    bits = shift = 0
    while at < end:
        byte = byte_at(data, at)
        at += 1
        bits |= (byte & 0x7F) << shift
        if byte < 0x80:
            return ((bits >> 1) & 0x7FFF_FFFF_FFFF_FFFF) ^ -(bits & 1), at
        shift += 7
        if shift > 63:
            return 0, CORRUPT
    return 0, TRUNCATED


@step(forceinline=True)
def little_endian(data: np.ndarray, at: int, size: int) -> int:
    bits = 0
    for i in range(size):
        bits |= byte_at(data, at + i) << (8 * i)
    return bits


@step(forceinline=True)
def read_value(data: np.ndarray, at: int, end: int, plan: np.ndarray, index: int) -> tuple:
    """The cell that instruction `index` reads, and the position after the value or a fault."""
    this = plan[np.uint64(index)]
    op = this.op
    form = this.form
    if op <= FLOAT:
        after = at + (8 if op == DOUBLE else 4)
        if after > end:
            return 0, TRUNCATED
        if op == DOUBLE:
            real = np.int64(little_endian(data, at, 8)).view(np.float64)
        else:
            real = np.float64(np.uint32(little_endian(data, at, 4)).view(np.float32))
        if form == AS_FLOAT:
            return np.float64(real).view(np.int64), after
        value = int(real) if abs(real) < 2.0**63 else 0
    elif op == BOOLEAN:
        if at >= end:
            return 0, TRUNCATED
        value = 1 if byte_at(data, at) else 0
        after = at + 1
    else:
        value, after = read_long(data, at, end)
        if after < 0:
            return 0, after
        if op == ENUM:
            return (plan[index + 1 + value].size, after) if 0 <= value < this.size else (0, CORRUPT)
        if op != LONG:
            if not 0 <= value <= end - after:
                return 0, CORRUPT if value < 0 else TRUNCATED
            if form == AS_SPAN:
                return after * SPAN_BASE + value, after + value
            if form == AS_LABEL:
                return label(data, after, after + value), after + value
            return little_endian(data, after, value if value < 8 else 8), after + value
    if form == AS_FLOAT:
        return np.float64(value).view(np.int64), after
    if form == AS_TEXT:
        return _ZERO + value if 0 <= value <= 9 else _UNKNOWN, after
    return label_of_number(value) if form == AS_LABEL else value, after
