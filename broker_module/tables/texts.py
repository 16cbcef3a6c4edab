"""Long columns of text that repeat a few values, such as bands and ids, read where they lie.

Text `i` of a column is the bytes `data[offsets[i]:offsets[i + 1]]`. Arrow's own hashing and
comparing of such a column take longer than fitting a densely sampled curve.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from broker_module.avro.values import byte_at, little_endian
from broker_module.compiled import kernel, step
from broker_module.compiled.arrow import numbers

MOST_DISTINCT = 255
_SCRAMBLE = 0x2545F4914F6CDD1D  # any large odd number mixes a word's bits into the top ones
_KEY_BITS = 2**63 - 1
_LONGEST_STRIDE = 256  # rows

# A distinct text, and where it first lies. Below eight bytes, its key and size tell it from others.
_KNOWN = np.dtype([("key", "i8"), ("row", "i8"), ("start", "i8"), ("size", "i8")])


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def layout_of(texts: pa.Array | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and the data of an Arrow column without nulls, or of numpy's fixed-width text."""
    if isinstance(texts, np.ndarray):
        data = np.ascontiguousarray(texts).view(np.uint8)
        return np.arange(0, texts.nbytes + 1, texts.itemsize), _bytes_of(data)
    _, offsets, data = texts.buffers()
    width = np.int32 if pa.types.is_string(texts.type) else np.int64
    offsets = np.frombuffer(offsets, width, texts.offset + len(texts) + 1)[texts.offset :]
    return offsets, _bytes_of(data or b"")


def _bytes_of(buffer: Any) -> np.ndarray:
    return np.frombuffer(memoryview(buffer).toreadonly(), np.uint8)  # of one type, to compile once


def distinct(texts: pa.Array | np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The first row of each distinct text, and which of those each row has. None if too many."""
    known, places = np.empty(MOST_DISTINCT, _KNOWN), np.empty(len(texts), np.uint8)
    count = _find_distinct(*layout_of(texts), known, np.zeros(256, np.uint8), places)
    return None if count < 0 else (known["row"][:count], places)


def translated(places: np.ndarray, meanings: Sequence[int] | np.ndarray) -> np.ndarray:
    """The meaning, a byte, at each of the places. numpy would first widen every one to eight."""
    if len(meanings) > MOST_DISTINCT:
        return np.array(meanings, np.uint8).take(places)
    table = bytes(list(meanings)).ljust(256)
    return np.frombuffer(bytearray(places.astype(np.uint8).data).translate(table), np.uint8)


def run_starts(texts: pa.Array | np.ndarray) -> np.ndarray:
    """The first row, and each row whose text is not that of the row before."""
    starts = np.empty(len(texts), np.int64)
    return starts[: _find_runs(*layout_of(texts), starts)]


def from_fixed_width(texts: np.ndarray) -> pa.Array:
    """numpy's text as Arrow's, converting only the first of many repeats."""
    if found := distinct(texts):
        firsts, places = found
    else:
        firsts = run_starts(texts)
        places = np.arange(len(firsts)).repeat(np.diff(firsts, append=len(texts)))
    return pa.array(texts[firsts]).take(numbers(places))


@kernel(allocates=False)
def _find_distinct(
    offsets: np.ndarray, data: np.ndarray, known: np.ndarray, guesses: np.ndarray, out: np.ndarray
) -> int:
    """Fill `known` and `out`, and count the texts; -1 if too many. `guesses` is a hash table."""
    count = 0
    for row in range(len(out)):
        start, stop = int(offsets[row]), int(offsets[np.uint64(row + 1)])
        key, at = _word(data, start, stop) & _KEY_BITS, start + 8
        while at < stop:
            key, at = (key * _SCRAMBLE + _word(data, at, stop)) & _KEY_BITS, at + 8
        slot = key * _SCRAMBLE >> 56 & 255
        place = byte_at(guesses, slot)
        if not (count and _is(known[np.uint64(place)], key, data, start, stop)):
            place = 0
            while place < count and not _is(known[place], key, data, start, stop):
                place += 1
            if place == len(known):
                return -1
            if place == count:
                new, count = known[place], count + 1
                new.key, new.row, new.start, new.size = key, row, start, stop - start
            guesses[slot] = place
        out[row] = place
    return count


@step(forceinline=True)
def _word(data: np.ndarray, at: int, stop: int) -> int:
    """Up to eight bytes from `at` on."""
    size = min(stop - at, 8)
    if at + 8 > len(data):
        return int(little_endian(data, at, size))
    unwanted = -1 << 4 * size << 4 * size  # a shift of 64 at once is undefined
    return int(little_endian(data, at, 8)) & ~unwanted


@step(forceinline=True)
def _is(text: np.record, key: int, data: np.ndarray, start: int, stop: int) -> bool:
    if text.key != key or text.size != stop - start:
        return False
    at = 0
    while text.size >= 8 and at < text.size:
        if _word(data, start + at, stop) != _word(data, text.start + at, text.start + text.size):
            return False
        at += 8
    return True


@kernel(allocates=False)
def _find_runs(offsets: np.ndarray, data: np.ndarray, starts: np.ndarray) -> int:
    """Stride over equal rows, in strides that grow while they hold and shrink when they fail."""
    row = count = stride = 0
    while row < len(starts):
        stride = min(stride, len(starts) - row)
        if stride == 0:
            starts[count] = row
            row, count, stride = row + 1, count + 1, 1
        elif _all_repeat(offsets, data, row, row + stride):
            row, stride = row + stride, min(2 * stride, _LONGEST_STRIDE)
        else:
            stride //= 2
    return count


@step(forceinline=True)
def _all_repeat(offsets: np.ndarray, data: np.ndarray, first: int, stop: int) -> bool:
    """Whether each of these rows has the text of the row before it. Both loops vectorise."""
    size, other_sizes, differences = offsets[first] - offsets[first - 1], 0, np.uint8(0)
    for row in range(first, stop):
        other_sizes |= offsets[np.uint64(row + 1)] - offsets[np.uint64(row)] - size
    if other_sizes:
        return False
    for at in range(offsets[first], offsets[stop]):
        differences = np.uint8(differences | byte_at(data, at) ^ byte_at(data, at - size))
    return differences == 0
