"""The workers' reports added up: Prometheus metrics, health, and the log's lines of progress."""

from __future__ import annotations

import itertools
import logging
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator

from prometheus_client import core
from prometheus_client.utils import floatToGoString

from broker_module.settings.sections import Settings
from broker_module.version import __version__
from broker_module.worker.reports import (
    LATENCY_EDGES,
    PACKET,
    REJECTION,
    Delivered,
    Heartbeat,
    Upgrading,
)

STUCK_SECONDS = 600.0  # longer than Kafka lets any one call block
_PROGRESS_SECONDS = 10.0
_COUNTERS = {
    "packets": ("Packets delivered to the output topic.", "source", "status"),
    "rejections": ("Messages delivered to the rejected topic.", "source"),
    "private": ("Packets and rejections delivered to the private topic.", "source", "kind"),
    "withheld": ("The same, but not sent, since there is no private topic.", "source", "kind"),
    "missed_alerts": ("Alerts that their cluster removed before they were read.", "source"),
    "bad_rows": ("Photometry rows that could not be used.", "source"),
    "routed": ("Packets that passed a filter.", "topic"),
    "filter_errors": ("Packets on which a filter raised.", "topic"),
    "expired_objects": ("Objects that the history has forgotten.",),
    "busy_seconds": ("Time spent on batches, from decoding to confirmed delivery.",),
    "batches": ("Batches delivered.",),
}

log = logging.getLogger(__name__)


class Monitor:
    """A Prometheus collector. One thread gives it reports; others may read it."""

    def __init__(self, settings: Settings) -> None:
        self._workers = settings.workers
        self._sources = list(settings.sources)
        self._lock = threading.Lock()
        self._counts: dict[str, dict[tuple[str, ...], float]] = {name: {} for name in _COUNTERS}
        self._latency = {name: [0.0] * (len(LATENCY_EDGES) + 1) for name in self._sources}
        self._heartbeats: dict[int, tuple[float, Heartbeat]] = {}
        self._outages: dict[str, str] = {}
        self._starting_at = self._logged_at = time.monotonic()
        self._unlogged = 0
        self._last = dict[str, object]()
        self.statuses = Counter[str]()
        self.private = Counter[str]()  # by kind
        self._private_counter = "private" if settings.output.private_topic else "withheld"
        self._unlogged_withheld = 0
        self._withheld_due = 0.0
        # A series that appears with its first event would hide that event from `increase`.
        for source in self._sources:
            self._add("rejections", 0, source)
            self._add("missed_alerts", 0, source)
            for status in ("ok", "failed"):
                self._add("packets", 0, source, status)
            for kind in (PACKET, REJECTION):
                self._add(self._private_counter, 0, source, kind)
        for topic in settings.filters:
            self._add("filter_errors", 0, topic)

    def counts(self, name: str) -> dict[str, int]:
        """A counter with one label, by that label."""
        return {label: int(count) for (label,), count in self._counts[name].items()}

    def note(self, worker: int, report: Delivered | Heartbeat | Upgrading) -> None:
        with self._lock:
            if isinstance(report, Delivered):
                self._note_batch(report)
            elif isinstance(report, Heartbeat):
                self._note_heartbeat(worker, report)
            else:  # the other workers are waiting for the same upgrade
                self._starting_at = time.monotonic()
        if self._unlogged_withheld and time.monotonic() >= self._withheld_due:
            self._log_withheld()
        if self._unlogged and (seconds := time.monotonic() - self._logged_at) > _PROGRESS_SECONDS:
            lag = sum(self._lags().values())
            text = f"{self._unlogged:,} messages in {seconds:.0f} s, {lag:,} waiting"
            log.info("%s", text, extra={"about": self._last})
            self._unlogged = 0
        if not self._unlogged:
            self._logged_at = time.monotonic()

    def health_problems(self) -> list[str]:
        """Why the process should be restarted. An outage is no reason."""
        with self._lock:
            heard = {worker: when for worker, (when, _) in self._heartbeats.items()}
        silent = time.monotonic() - STUCK_SECONDS
        stuck = [
            each
            for each in range(self._workers)
            if max(heard.get(each, 0), self._starting_at) < silent
        ]
        return [f"worker {worker} is stuck" for worker in stuck]

    def readiness_problems(self) -> list[str]:
        """Why alerts are not getting through, if they are not."""
        starting = ["starting"] if len(self._heartbeats) < self._workers else []
        return [
            *starting,
            *(f"waiting for {name}" for name in self._outages),
            *self.health_problems(),
        ]

    def collect(self) -> Iterable[core.Metric]:
        with self._lock:
            return list(self._metrics())

    def _log_withheld(self) -> None:
        log.warning(
            "private alerts stored, but their packets withheld: %s. To publish such packets, "
            "set output.private_topic",
            f"{self._unlogged_withheld:,}",
            extra={"about": {"withheld": self._unlogged_withheld}},
        )
        self._unlogged_withheld = 0
        self._withheld_due = time.monotonic() + _PROGRESS_SECONDS

    def _add(self, name: str, amount: float, *labels: str) -> None:
        self._counts[name][labels] = self._counts[name].get(labels, 0) + amount

    def _note_batch(self, batch: Delivered) -> None:
        self.statuses.update(batch.statuses)
        for status, count in batch.statuses.items():
            self._add("packets", count, batch.source, status)
        for topic, count in batch.routed.items():
            self._add("routed", count, topic)
            self._add("filter_errors", batch.filter_errors[topic], topic)
        self._add("rejections", batch.rejected, batch.source)
        self.private.update(batch.private)
        for kind, count in batch.private.items():
            self._add(self._private_counter, count, batch.source, kind)
        if self._private_counter == "withheld":
            self._unlogged_withheld += batch.private[PACKET]
        self._add("bad_rows", batch.bad_rows, batch.source)
        self._add("busy_seconds", batch.seconds)
        self._add("batches", 1)
        for index, amount in enumerate((*batch.latency_counts, batch.latency_sum)):
            self._latency[batch.source][index] += amount
        self._unlogged += sum([*batch.statuses.values(), batch.rejected, *batch.private.values()])
        self._last = batch.last

    def _note_heartbeat(self, worker: int, heartbeat: Heartbeat) -> None:
        self._heartbeats[worker] = time.monotonic(), heartbeat
        self._add("expired_objects", heartbeat.expired)
        for source, count in heartbeat.missed.items():
            self._add("missed_alerts", count, source)
        outages = {
            k: why for _, each in self._heartbeats.values() for k, why in each.outages.items()
        }
        for name in outages.keys() - self._outages.keys():
            log.warning("%s; still trying", outages[name], extra={"about": {"outage": name}})
        for name in self._outages.keys() - outages.keys():
            log.info("no longer waiting for %s", name)
        self._outages = outages

    def _lags(self) -> dict[str, int]:
        """Each worker measures the whole group's lag, so the latest measurement counts."""
        heartbeats = sorted(self._heartbeats.values(), key=lambda each: each[0])
        return {
            source: lag for _, heartbeat in heartbeats for source, lag in heartbeat.lags.items()
        }

    def _metrics(self) -> Iterator[core.Metric]:
        for name, (text, *labels) in _COUNTERS.items():
            counter = core.CounterMetricFamily(f"rainbow_{name}", text, labels=labels)
            for values, count in self._counts[name].items():
                counter.add_metric(values, count)
            yield counter

        text = "Time from a message's Kafka timestamp to the confirmed delivery of its packet."
        latency = core.HistogramMetricFamily("rainbow_latency_seconds", text, labels=["source"])
        for source, (*counts, total) in self._latency.items():
            buckets = zip(map(floatToGoString, LATENCY_EDGES), itertools.accumulate(counts))
            latency.add_metric([source], list(buckets), total)
        yield latency

        text = "Messages that the whole consumer group has yet to commit."
        lag = core.GaugeMetricFamily("rainbow_lag_messages", text, labels=["source"])
        for source, count in self._lags().items():
            lag.add_metric([source], count)
        yield lag

        text = "1 while a worker is waiting for this service."
        outage = core.GaugeMetricFamily("rainbow_outage", text, labels=["service"])
        for name in ("output", "history", "registry", *(f"source {s}" for s in self._sources)):
            outage.add_metric([name], name in self._outages)
        yield outage

        yield core.GaugeMetricFamily("rainbow_workers", "Workers running.", len(self._heartbeats))
        yield core.InfoMetricFamily("rainbow_build", "The software.", {"version": __version__})
