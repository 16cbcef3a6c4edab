"""The sources of a stream of packets, held in memory. The page's store holds them in a file."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from broker_module.compiled.arrow import numbers
from broker_module.filters import Filter
from broker_module.targets.catalogue import Catalogue
from broker_module.targets.rows import NEEDED, as_sources
from broker_module.targets.selection import Sky
from broker_module.targets.sightings import SurveyObject, reports_of
from broker_module.targets.sources import Identity, of_sources, public_only, sources_of
from broker_module.targets.stream_end import StreamEnd
from broker_module.targets.summaries import SUMMARY, columns_of, identify, summarise

_THIN_FROM = 50_000  # packets


class Latest:
    """Takes packets in any order, and holds little more than the latest of each object.

    `n_errors` counts the times that one of the `filters` raised an error.
    """

    def __init__(
        self, filters: Sequence[Filter], until: float = math.inf, private: bool = False
    ) -> None:
        self._filters = filters
        self._until = until
        self._private = private
        self.n_errors = 0
        self.end = StreamEnd()
        self._objects: dict[str, SurveyObject] = defaultdict(SurveyObject)
        # Packets are numbered as they come. These are the ones still held, in that order.
        self._n_packets = 0
        self._numbers = [np.zeros(0, int)]
        self._summaries = [np.zeros(0, SUMMARY)]
        self._passing: list[pa.RecordBatch] = []  # only these can be listed
        self._thin_at = _THIN_FROM
        self._identities: list[Identity] = []

    def add(self, packets: pa.RecordBatch) -> None:
        """Take more packets."""
        packets = of_sources(packets if self._private else public_only(packets), self._until)
        if not len(packets):
            return
        reports = reports_of(packets, self._until, self._n_packets)
        self.end.add(packets, reports)
        for report in reports:
            self._objects[report.name].add(report)

        summaries, n_errors = summarise(packets, self._filters)
        if not self._filters:
            summaries["passed"] = 1
        self.n_errors += n_errors
        self._summaries.append(summaries)
        self._numbers.append(self._n_packets + np.arange(len(packets)))
        self._n_packets += len(packets)
        needed = pa.RecordBatch.from_arrays([packets.column(name) for name in NEEDED], NEEDED)
        self._passing.append(needed.filter(numbers(summaries["passed"] > 0)))
        if self._n_packets > self._thin_at:
            sightings = (each for held in self._objects.values() for each in held.sightings)
            self._keep([each.packet for each in sightings if each.packet is not None])
            self._thin_at = self._n_packets + max(_THIN_FROM, len(self._objects))

    def sky(self, catalogue: Catalogue | None) -> Sky:
        """The sources as they stand. No packet may be added after this."""
        sources = sources_of(self._objects, self.end.mjd)
        identities = {source.latest.packet or 0: source.identity for source in sources}
        self._objects.clear()
        latest = sorted(identities)
        self._keep(latest)
        self._identities = [identities[number] for number in latest]
        identify(self._summaries[0], self._identities)
        columns = columns_of(self._summaries[0], catalogue)
        passed = columns["passed"] > 0
        return Sky(columns, np.arange(len(latest)), self.end.mjd, passed.take)

    def packets(self, rows: np.ndarray) -> Iterator[pa.RecordBatch]:
        """The NEEDED columns for those rows of the `sky` (all of which passed), in their order."""
        if not len(rows):
            return
        among_passing = (self._summaries[0]["passed"] > 0).cumsum()[rows] - 1
        chosen = pa.Table.from_batches(self._passing).take(numbers(among_passing))
        identities = (self._identities[row] for row in rows.tolist())
        for batch in chosen.to_batches():
            yield as_sources(batch, [next(identities) for _ in range(len(batch))])

    def _keep(self, wanted: list[int]) -> None:
        """Drop every packet but those of these numbers."""
        held = np.concatenate(self._numbers)
        summaries = np.concatenate(self._summaries)
        kept = np.isin(held, wanted)
        ends = np.cumsum([len(batch) for batch in self._passing], dtype=int)
        shares = np.split(kept[summaries["passed"] > 0], ends)
        thinned = (batch.filter(numbers(own)) for batch, own in zip(self._passing, shares))
        self._passing = [batch for batch in thinned if len(batch)]
        self._summaries = [summaries[kept]]
        self._numbers = [held[kept]]
