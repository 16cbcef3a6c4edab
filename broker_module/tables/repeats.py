"""The repeats in long columns, such as bands, ids and redshifts, so that each is read only once.

Arrow's own hashing of such a column takes a quarter as long as fitting a densely sampled curve.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from broker_module.avro.values import byte_at, little_endian
from broker_module.compiled import kernel, step
from broker_module.schema.dtypes import dtype_of

FEW_ROWS = 200  # of numpy's text are quicker to convert than to search
_WORD = 7  # bytes taken at once, which make a positive number
_SCRAMBLE = 0x2545F4914F6CDD1D  # any large odd number mixes a word's bits into the top ones
_KEY_BITS = 2**63 - 1
_SLOT_BITS = 10
_STRIDE = 32  # rows that are passed at once if they all repeat the one before, as ids do
_NO_OFFSETS = np.frombuffer(b"", np.int32)


class _Recent:
    """A cell that was met lately."""

    head: int  # its first word, under a byte that tells short cells by their size; never 0
    start: int  # its first byte
    size: int
    last_word: int
    number: int  # its position among the `firsts`


_RECENT = dtype_of(_Recent)


def repeats(cells: pa.Array | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`firsts`, the ascending rows that stand for all, and for each row which of them it repeats.

    The cells are text or integers without nulls. Only recent ones are remembered, so a value may
    be among the `firsts` more than once.
    """
    if not len(cells):
        return np.zeros(0, np.int32), np.zeros(0, np.int32)
    offsets = _NO_OFFSETS
    if isinstance(cells, np.ndarray):
        width = cells.itemsize
        data = _read_only(np.ascontiguousarray(cells).view(np.uint8), np.uint8)
    elif pa.types.is_integer(cells.type):
        width = cells.type.bit_width // 8
        data = _read_only(cells.buffers()[1], np.uint8)[cells.offset * width :]
    else:
        width = 0
        _, ends, text = cells.buffers()
        offset_type = np.int32 if pa.types.is_string(cells.type) else np.int64
        offsets = _read_only(ends, offset_type, cells.offset + len(cells) + 1)[cells.offset :]
        data = _read_only(text, np.uint8)
    firsts = np.empty(len(cells), np.int32)
    index = np.empty(len(cells), np.int32)
    count = _find_repeats(offsets, width, data, np.zeros(1 << _SLOT_BITS, _RECENT), firsts, index)
    return firsts[:count], index


def spread(meanings: Sequence[int], index: np.ndarray) -> np.ndarray:
    """Each row's meaning, a small number. numpy's `take` would first widen the whole index."""
    out = np.empty(len(index), np.int16)
    _spread(np.array(meanings, np.int16), _read_only(np.asarray(index, np.int32), np.int32), out)
    return out


def changes(*columns: np.ndarray) -> np.ndarray:
    """The first row, and each that differs from the one before in any of these columns."""
    is_new = np.zeros(len(columns[0]), bool)
    is_new[:1] = True
    for column in columns:
        bits = column.view(f"i{column.itemsize}")  # so that NaN equals NaN
        is_new[1:] |= bits[1:] != bits[:-1]
    return np.flatnonzero(is_new)


def _read_only(buffer: Any, dtype: type, count: int = -1) -> np.ndarray:
    """Always read-only, or the kernel would compile a second time."""
    return np.frombuffer(memoryview(b"" if buffer is None else buffer).toreadonly(), dtype, count)


@kernel(allocates=False)
def _find_repeats(
    offsets: np.ndarray,
    width: int,
    data: np.ndarray,
    recent: np.ndarray,
    firsts: np.ndarray,
    index: np.ndarray,
) -> int:
    """Fill `firsts` and `index`, and count the first. Cells have one `width`, or else `offsets`."""
    count = 0
    for first in range(0, len(index), _STRIDE):
        end = min(first + _STRIDE, len(index))
        in_a_run = first > 0 and index[first - 1] == index[first - _STRIDE]
        if in_a_run and _all_repeat(offsets, width, data, first, end):
            index[first:end] = index[first - 1]
            continue
        stop = _start_of(offsets, width, first)
        for row in range(first, end):
            start = stop
            stop = _start_of(offsets, width, row + 1)
            number = _number_of(data, start, stop, recent, count)
            index[np.uint64(row)] = number
            if number == count:
                firsts[count] = row
                count += 1
    return count


@step(forceinline=True)
def _start_of(offsets: np.ndarray, width: int, row: int) -> int:
    return row * width if width else int(offsets[np.uint64(row)])


@step(forceinline=True)
def _all_repeat(offsets: np.ndarray, width: int, data: np.ndarray, first: int, end: int) -> bool:
    """Whether each of these rows is as the one before it. Both loops vectorise."""
    start = _start_of(offsets, width, first)
    size = start - _start_of(offsets, width, first - 1)
    other_sizes = 0
    for row in range(first, first if width else end):
        other_sizes |= offsets[np.uint64(row + 1)] - offsets[np.uint64(row)] - size
    if other_sizes:
        return False
    differences = np.uint8(0)
    for at in range(start, _start_of(offsets, width, end)):
        differences = np.uint8(differences | byte_at(data, at) ^ byte_at(data, at - size))
    return differences == 0


@step(forceinline=True)
def _number_of(data: np.ndarray, start: int, stop: int, recent: np.ndarray, unused: int) -> int:
    """The number of a recent cell like this one; else this one is remembered as `unused`."""
    size = stop - start
    key = head = _word(data, start, stop) | min(size + 1, 2 * _WORD) << 8 * _WORD
    last_word = 0
    at = start + _WORD
    while at < stop:
        last_word = _word(data, at, stop)
        key = (key * _SCRAMBLE + last_word) & _KEY_BITS
        at += _WORD
    met: _Recent = recent[np.uint64((key * _SCRAMBLE & _KEY_BITS) >> (63 - _SLOT_BITS))]
    if met.head == head:
        if size <= _WORD:
            return met.number
        is_alike = met.size == size and met.last_word == last_word
        if is_alike and _same_middle(data, start, met.start, size):
            return met.number
    met.head = head
    met.start = start
    met.size = size
    met.last_word = last_word
    met.number = unused
    return unused


@step(forceinline=True)
def _word(data: np.ndarray, at: int, stop: int) -> int:
    """The bytes from `at` on, up to a word of them."""
    size = min(stop - at, _WORD)
    if at + 8 > len(data):
        return int(little_endian(data, at, size))
    return int(little_endian(data, at, 8) & ((1 << 8 * size) - 1))  # which is a single load


@step(forceinline=True)
def _same_middle(data: np.ndarray, start: int, other_start: int, size: int) -> bool:
    """Whether two cells of one size agree between their first and their last word."""
    at = _WORD
    while at + _WORD < size:
        if _word(data, start + at, start + size) != _word(
            data, other_start + at, other_start + size
        ):
            return False
        at += _WORD
    return True


@kernel(allocates=False)
def _spread(meanings: np.ndarray, index: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        out[row] = meanings[np.uint32(index[row])]
