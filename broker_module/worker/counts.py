"""Counting what became of a batch, for the metrics and the log.

Private alerts are only counted: nothing that they hold reaches a report.
"""

from __future__ import annotations

import logging
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from broker_module.compiled.arrow import as_numpy
from broker_module.worker.enricher import Enriched
from broker_module.worker.rejections import Rejection, place_of
from broker_module.worker.reports import LATENCY_EDGES, PACKET, REJECTION, Delivered

_LOGGED_FIELDS = ("survey", "alert_id", "object_id", "status")

log = logging.getLogger(__name__)


class BatchCounts:
    """Give it each part of a batch as that is delivered."""

    def __init__(self, source: str, messages: Sequence[Any]) -> None:
        self._source = source
        self._messages = messages
        self._started = time.monotonic()
        self._statuses = Counter[str]()
        self._private = Counter[str]()
        self._routed = Counter[str]()
        self._errors = Counter[str]()
        self._bad_rows = 0
        self._last = place_of(source, messages[-1]) if messages else {}

    def add(self, part: Enriched, unsent: list[int]) -> None:
        self._private[PACKET] += len(set(part.private).difference(unsent))
        if not part.public:
            return
        statuses = part.packets.column("status").to_pylist()
        self._statuses.update(statuses)
        self._statuses.subtract(statuses[row] for row in {*unsent, *part.private})
        self._bad_rows += int(as_numpy(part.packets.column("n_bad_rows"))[part.public].sum())
        for topic, rows in part.routes.items():
            self._routed[topic] += len(set(rows).difference(unsent))
        self._errors.update(part.filter_errors)
        self._last = self._about(part, part.public[-1])
        if log.isEnabledFor(logging.DEBUG):
            for row in part.public:
                log.debug("enriched", extra={"about": self._about(part, row)})

    def finish(self, rejections: Sequence[Rejection]) -> Delivered:
        n_public = sum(rejection.is_public for rejection in rejections)
        self._private[REJECTION] = len(rejections) - n_public
        stamps = np.array([message.timestamp()[1] for message in self._messages])
        latencies = np.maximum(time.time() - stamps[stamps > 0] / 1000, 0)
        bins = np.searchsorted(LATENCY_EDGES, latencies)
        return Delivered(
            source=self._source,
            statuses=+self._statuses,
            rejected=n_public,
            private=self._private,
            bad_rows=self._bad_rows,
            routed=self._routed,
            filter_errors=self._errors,
            latency_counts=np.bincount(bins, minlength=len(LATENCY_EDGES)).tolist(),
            latency_sum=float(latencies.sum()),
            seconds=time.monotonic() - self._started,
            last=self._last,
        )

    def _about(self, part: Enriched, row: int) -> dict[str, Any]:
        names = {name: part.packets.column(name)[row].as_py() for name in _LOGGED_FIELDS}
        return {**place_of(self._source, self._messages[part.origins[row]]), **names}
