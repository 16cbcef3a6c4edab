"""Points parked on disk, so that a table of any size and order can be fitted object by object."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np

from broker_module.tables.points import FIELDS, OWNED_POINT, Points, taken

CHUNK_POINTS = 150_000
CHUNK_OBJECTS = 3_000
_BYTES = np.dtype(f"V{OWNED_POINT.itemsize}")  # numpy copies these faster than named fields


class Spool:
    """Each block is stored in order of object, so one object's points are a slice of each."""

    def __init__(self, blocks: Iterable[Points], file: IO[bytes]) -> None:
        self._file = file
        self._blocks: list[tuple[int, int, int, int]] = []  # byte, points, first and last object
        self._counts = np.zeros(0, np.int64)
        for points in blocks:
            owners = points["object"]
            if not len(owners):
                continue
            if (owners[1:] < owners[:-1]).any():
                points = taken(points, np.argsort(owners, kind="stable"))
            block = np.empty(len(owners), OWNED_POINT)
            for name in FIELDS:
                block[name] = points[name]
            first, last = (int(number) for number in block["object"][[0, -1]])
            if last >= len(self._counts):
                self._counts = np.r_[self._counts, np.zeros(last + 1, np.int64)]
            self._counts[first : last + 1] += np.bincount(block["object"] - first)
            self._blocks.append((file.tell(), len(block), first, last))
            file.write(block.view(np.uint8).data)
        file.flush()

    def points(self, start: int, stop: int) -> Points:
        """All points of the objects numbered from `start` to before `stop`."""
        pieces = []
        for offset, size, first, last in self._blocks:
            if first < stop and last >= start:
                block = np.memmap(self._file, OWNED_POINT, "r", offset, size)
                owners = block["object"]
                own = slice(bisect_left(owners, start), bisect_left(owners, stop))
                pieces.append(block[own].view(_BYTES).copy())
        stored = np.concatenate(pieces).view(OWNED_POINT)
        return {name: np.array(stored[name]) for name in FIELDS}

    def chunks(self, most_objects: int = CHUNK_OBJECTS) -> Iterator[Points]:
        """Whole objects, a bounded number of points at a time."""
        ends = np.cumsum(np.trim_zeros(self._counts, "b"))
        start = 0
        while start < len(ends):
            room = ends[start] - self._counts[start] + CHUNK_POINTS
            stop = min(
                max(int(np.searchsorted(ends, room, "right")), start + 1), start + most_objects
            )
            yield self.points(start, stop)
            start = stop
