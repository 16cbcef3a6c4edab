"""The latest packet of each source, where ids that were ever joined are one source."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import pyarrow as pa

from broker_module.compiled.arrow import as_numpy, numbers
from broker_module.filters import Filter
from broker_module.targets.rows import NEEDED
from broker_module.targets.summaries import SUMMARY, summarise

_THIN_FROM = 50_000  # packets


def sources_of(ids: Sequence[Iterable[Hashable]]) -> list[int]:
    """Number each set of ids by the first set that it shares an id with, however indirectly."""
    parent = list(range(len(ids)))

    def root(row: int) -> int:
        while parent[row] != row:
            parent[row] = parent[parent[row]]
            row = parent[row]
        return row

    first_with: dict[Hashable, int] = {}
    for row, names in enumerate(ids):
        for name in names:
            mine, theirs = root(row), root(first_with.setdefault(name, row))
            parent[max(mine, theirs)] = min(mine, theirs)
    return [root(row) for row in range(len(ids))]


def of_sources(packets: pa.RecordBatch, until: float = math.inf) -> np.ndarray:
    """Which packets came by `until`, and are no asteroid's: that will have moved on."""
    fixed = [status != "solar_system" for status in packets.column("status").to_pylist()]
    return np.array(fixed, bool) & (as_numpy(packets.column("mjd")) <= until)


class Latest:
    """Takes packets in any order, and holds little more than the latest of each source.

    `n_errors` counts the times that one of the `filters` raised an error.
    """

    def __init__(self, filters: Sequence[Filter], until: float = math.inf) -> None:
        self._filters, self._until, self.n_errors = filters, until, 0
        self._summaries = [np.zeros(0, SUMMARY)]
        self._ids: list[list[str]] = []
        self._alert_ids: list[int] = []
        self._passing: list[pa.RecordBatch] = []  # only these can be listed
        self._thin_at = _THIN_FROM

    def add(self, packets: pa.RecordBatch) -> None:
        """Take more packets."""
        wanted = of_sources(packets, self._until)
        packets = packets if wanted.all() else packets.filter(numbers(wanted))
        summaries, n_errors = summarise(packets, self._filters)
        if not self._filters:
            summaries["passed"] = 1
        self.n_errors += n_errors
        self._summaries.append(summaries)
        self._ids += packets.column("matched_ids").to_pylist()
        self._alert_ids += [number or 0 for number in packets.column("alert_id").to_pylist()]
        needed = pa.RecordBatch.from_arrays([packets.column(name) for name in NEEDED], NEEDED)
        self._passing.append(needed.filter(numbers(summaries["passed"] > 0)))
        if len(self._ids) > self._thin_at:
            self._thin()

    def sources(self) -> np.ndarray:
        """The SUMMARY of each source."""
        self._thin()
        return self._summaries[0]

    def packets(self, rows: np.ndarray) -> list[pa.RecordBatch]:
        """The NEEDED columns for those rows of `sources` (all of which passed), in their order."""
        if not len(rows):
            return []
        among_passing = (self._summaries[0]["passed"] > 0).cumsum()[rows] - 1
        return pa.Table.from_batches(self._passing).take(numbers(among_passing)).to_batches()

    def _thin(self) -> None:
        """Drop every packet but the latest of its source, which inherits all the source's ids."""
        summaries, sources = np.concatenate(self._summaries), sources_of(self._ids)
        oldest_first = np.lexsort((np.array(self._alert_ids, int), summaries["mjd"])).tolist()
        latest = {sources[row]: row for row in oldest_first}
        for row, source in enumerate(sources):
            if self._ids[row] != (heir := self._ids[latest[source]]):
                heir += [name for name in self._ids[row] if name not in heir]
        rows = sorted(latest.values())
        kept = np.zeros(len(summaries), bool)
        kept[rows] = True
        ends = np.cumsum([len(batch) for batch in self._passing], dtype=int)
        shares = np.split(kept[summaries["passed"] > 0], ends)
        thinned = (batch.filter(numbers(own)) for batch, own in zip(self._passing, shares))
        self._passing = [batch for batch in thinned if len(batch)]
        self._summaries = [summaries[kept]]
        self._ids = [self._ids[row] for row in rows]
        self._alert_ids = [self._alert_ids[row] for row in rows]
        self._thin_at = max(_THIN_FROM, 2 * len(rows))
