"""Writing Avro's integers: zigzag, then seven bits to a byte."""

from __future__ import annotations

import numpy as np

from broker_module.compiled import step


@step
def write_long(out: np.ndarray, at: int, value: int) -> int:
    """Write at most ten bytes, and return the position after them."""
    bits = np.uint64((value << 1) ^ (value >> 63))
    while bits > np.uint64(0x7F):
        out[at] = bits | np.uint64(0x80)
        at += 1
        bits >>= np.uint64(7)
    out[at] = bits
    return at + 1
