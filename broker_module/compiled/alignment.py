"""Working memory that starts on a cache line: a vector that straddles two takes twice as long."""

from __future__ import annotations

from typing import Any

import numpy as np

from broker_module.schema.dtypes import dtype_of

_LINE_BYTES = 64


def aligned_zeros(shape: int | tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """An array that starts on a cache line."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    room = np.zeros(size + _LINE_BYTES, np.uint8)
    return room[-room.ctypes.data % _LINE_BYTES :][:size].view(dtype).reshape(shape)


def aligned_record(row: type) -> np.dtype:
    """A record in which each array or record starts on a cache line, if it does itself."""
    packed: Any = dtype_of(row)
    kinds = [packed[name] for name in packed.names]
    offsets = []
    end = 0
    for kind in kinds:
        offsets.append(end + -end % (_LINE_BYTES if kind.shape or kind.names else kind.itemsize))
        end = offsets[-1] + kind.itemsize
    size = end + -end % _LINE_BYTES
    return np.dtype({"names": packed.names, "formats": kinds, "offsets": offsets, "itemsize": size})
