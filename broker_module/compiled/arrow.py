"""Arrow columns from numpy arrays and back, straight through their buffers.

`pa.array` and `to_numpy` do the same, but import pandas if it is installed, which takes longer
than a small job does.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

_DTYPES = {pa.float64(): "f8", pa.int64(): "i8", pa.int32(): "i4", pa.uint8(): "u1"}


def numbers(values: np.ndarray, valid: np.ndarray | None = None) -> pa.Array:
    """A column of numbers or booleans, null where not `valid`; by default, where not finite."""
    values = np.ascontiguousarray(values)
    if valid is None and values.dtype.kind == "f":
        valid = np.isfinite(values)
    data = _bits(values) if values.dtype.kind == "b" else pa.py_buffer(values)
    validity = None if valid is None or valid.all() else _bits(valid)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def strings(texts: Sequence[str]) -> pa.Array:
    """A column of text. For one drawn from a few names: `strings(names).take(numbers(codes))`."""
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def lists(offsets: np.ndarray, items: pa.Array, valid: np.ndarray | None = None) -> pa.Array:
    """A column whose row `i` is `items[offsets[i]:offsets[i + 1]]`, or null where not `valid`."""
    buffers = [None if valid is None else _bits(valid), pa.py_buffer(offsets.astype(np.int32))]
    return pa.Array.from_buffers(pa.list_(items.type), len(offsets) - 1, buffers, children=[items])


def as_numpy(column: pa.Array) -> np.ndarray:
    """A column of numbers or booleans. Nulls become NaN or False; integers must have none."""
    start, stop = column.offset, column.offset + len(column)
    validity, data = column.buffers()
    if pa.types.is_boolean(column.type):
        values = _flags(data, start, stop)
        blank = 0.0
    else:
        values = np.frombuffer(data or b"", _DTYPES[column.type], stop)[start:]
        blank = np.nan
    if column.null_count:
        return np.where(_flags(validity, start, stop), values, blank).astype(values.dtype)
    return values


def list_offsets(column: pa.ListArray) -> np.ndarray:
    """Where each row starts in `column.values`, and where the last one ends."""
    return as_numpy(column.offsets) if len(column) else np.zeros(1, np.int32)


def _bits(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _flags(bits: pa.Buffer | None, start: int, stop: int) -> np.ndarray:
    packed = np.frombuffer(bits or b"", np.uint8)
    return np.unpackbits(packed, count=stop, bitorder="little")[start:].view(bool)
