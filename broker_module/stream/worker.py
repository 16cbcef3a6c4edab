"""The worker, and its one delivery path: store, produce, confirm delivery, commit offsets."""

from __future__ import annotations

import logging
import threading
import time
from collections import Counter
from collections.abc import Collection
from contextlib import ExitStack, suppress
from typing import Any, Callable

import numpy as np

from broker_module.alerts.schemas import RegistryUnavailable
from broker_module.arrow import as_numpy
from broker_module.errors import InputError
from broker_module.history.store import StoreUnavailable
from broker_module.packets.framing import object_keys
from broker_module.settings.sections import Settings, Source
from broker_module.stream.cluster import reach
from broker_module.stream.enricher import Enriched, Enricher
from broker_module.stream.inlet import Inlet
from broker_module.stream.outlet import Outlet
from broker_module.stream.rejections import place_of, reject
from broker_module.stream.reports import LATENCY_EDGES, Delivered, Pulse

_CONTAINER_HEADERS = [("_format", b"avro")]  # without it, hop-client sees only bytes
_IDLE_SECONDS = 0.1
_PULSE_SECONDS = 1.0
_LONGEST_BACKOFF_SECONDS = 5.0
_EXPIRY_SECONDS = 600.0
_EXPIRY_OBJECTS = 500  # between two batches

log = logging.getLogger(__name__)


class Worker:
    """Runs until `stop` is set or, with `to_end`, until the topics' present end."""

    def __init__(
        self,
        settings: Settings,
        stop: threading.Event,
        report: Callable[[Delivered | Pulse], object],
        to_end: bool = False,
    ) -> None:
        self._settings, self._stop, self._report, self._to_end = settings, stop, report, to_end
        self._inlets: list[Inlet] = []
        self._next_pulse = self._next_expiry = 0.0
        self._expired = 0

    def run(self) -> None:
        with ExitStack() as stack:
            self._open(stack)
            inlets, busy = self._inlets, False
            while not (self._stop.is_set() or all(inlet.done for inlet in inlets)):
                wait, busy = 0 if busy and len(inlets) > 1 else _IDLE_SECONDS / len(inlets), False
                for inlet in inlets:
                    self._pulse({})
                    if messages := inlet.read(self._settings.batch_size, wait):
                        self._handle(inlet, messages)
                        busy = True
                self._expire()

    def _open(self, stack: ExitStack) -> None:
        settings = self._settings
        found = {name: reach(source) for name, source in settings.sources.items()}
        ours = reach(settings.output).cluster_id
        for name, source in settings.sources.items():
            if self._to_end:
                _require_topics(source, found[name].topics)
            elif found[name].cluster_id == ours:
                for topic in filter(source.reads, settings.written_topics):
                    raise InputError(f"source {name} would read {topic}, which the worker writes")
        self._enricher = Enricher(settings)
        stack.enter_context(self._enricher.store)
        headers = _CONTAINER_HEADERS if settings.output.framing == "container" else None
        self._outlet = Outlet(settings.output, settings.written_topics, self._await_output, headers)
        self._enricher.warm_up()
        for name, source in settings.sources.items():
            self._inlets.append(Inlet(name, source, found[name], self._to_end))
            stack.callback(self._inlets[-1].close)

    def _handle(self, inlet: Inlet, messages: list[Any]) -> None:
        started, backoff = time.monotonic(), 0.1
        values = [message.value() for message in messages]
        while True:
            try:
                parts, reasons = self._enricher.enrich(values)
                break
            except (StoreUnavailable, RegistryUnavailable) as error:
                service = "history" if isinstance(error, StoreUnavailable) else "registry"
                self._pulse({service: str(error)})
            until = time.monotonic() + backoff
            backoff = min(2 * backoff, _LONGEST_BACKOFF_SECONDS)
            while time.monotonic() < until:
                self._stay_in_groups(sent=False)
                if self._stop.wait(0.1) or inlet.revoked:
                    return  # nothing was sent, so nothing will repeat
        self._stay_in_groups(sent=False)
        if inlet.revoked:
            return

        unsent = self._deliver(parts, reasons)
        if reasons:
            rejected = [(messages[index], reasons[index]) for index in sorted(reasons)]
            reject(self._outlet, self._settings.output.rejected_topic, inlet.name, rejected)
        delivered = _account(inlet.name, messages, parts, unsent, len(reasons), started)
        inlet.commit(messages)
        self._report(delivered)

    def _deliver(self, parts: list[Enriched], reasons: dict[int, str]) -> set[bytes]:
        """Send the packets. Those too large are returned, and their messages get a reason."""
        output, outlet = self._settings.output, self._outlet
        for part in parts:
            names = object_keys(part.packets) if output.framing == "fink" else []
            outlet.send(output.topic, part.keys, part.values, outlet.spread(output.topic, names))
            for topic, rows in part.routes.items():
                keys, values = [part.keys[i] for i in rows], [part.values[i] for i in rows]
                partitions = outlet.spread(topic, [names[i] for i in rows] if names else [])
                outlet.send(topic, keys, values, partitions)
        refused = outlet.confirm()
        if too_large := {message.value: message.topic for message in refused}:
            for part in parts:
                for origin, value in zip(part.origins, part.values):
                    if value in too_large:
                        size, topic = f"{len(value):,} bytes", too_large[value]
                        reasons[origin] = f"its packet of {size} is too large for the topic {topic}"
        return {message.value for message in refused if message.topic == output.topic}

    def _await_output(self, outage: str | None) -> None:
        self._stay_in_groups(sent=True)
        if outage:
            self._pulse({"output": outage})

    def _stay_in_groups(self, sent: bool) -> None:
        for inlet in self._inlets:
            inlet.stay_in_group(sent)

    def _pulse(self, outages: dict[str, str]) -> None:
        if time.monotonic() < self._next_pulse:
            return
        self._next_pulse = time.monotonic() + _PULSE_SECONDS
        watches = {inlet.name: inlet.watch for inlet in self._inlets}
        outages |= {f"source {name}": each.outage for name, each in watches.items() if each.outage}
        lags = {name: each.lag for name, each in watches.items() if each.lag is not None}
        self._report(Pulse(outages, lags, self._expired))
        self._expired = 0

    def _expire(self) -> None:
        if time.monotonic() < self._next_expiry:
            return
        count = 0
        with suppress(StoreUnavailable):  # the next batch will find out, and wait
            count = self._enricher.store.expire(_EXPIRY_OBJECTS)
        self._expired += count
        if count < _EXPIRY_OBJECTS:
            self._next_expiry = time.monotonic() + _EXPIRY_SECONDS


def _require_topics(source: Source, present: Collection[str]) -> None:
    absent = [topic for topic in source.topics if topic not in present]
    if absent or not any(map(source.reads, present)):
        which = ", ".join(absent) or "that fits the pattern"
        raise InputError(f"{source.servers} has no topic {which}")


def _account(
    source: str,
    messages: list[Any],
    parts: list[Enriched],
    unsent: set[bytes],
    rejected: int,
    started: float,
) -> Delivered:
    statuses, routed, errors = Counter[str](), Counter[str](), Counter[str]()
    last, bad_rows = place_of(source, messages[-1]), 0
    for part in parts:
        packets = part.packets
        if unsent:
            packets = packets.filter([value not in unsent for value in part.values])
        statuses.update(packets.column("status").to_pylist())
        bad_rows += int(as_numpy(packets.column("n_bad_rows")).sum())
        routed.update({topic: len(rows) for topic, rows in part.routes.items()})
        errors.update(part.filter_errors)
        if log.isEnabledFor(logging.DEBUG):
            for row, origin in enumerate(part.origins):
                about = {**place_of(source, messages[origin]), **_alert(part, row)}
                log.debug("enriched", extra={"about": about})
    if parts:
        last = {**place_of(source, messages[parts[-1].origins[-1]]), **_alert(parts[-1], -1)}

    stamps = np.array([message.timestamp()[1] for message in messages])
    latencies = np.maximum(time.time() - stamps[stamps > 0] / 1000, 0)
    counts = np.bincount(np.searchsorted(LATENCY_EDGES, latencies), minlength=len(LATENCY_EDGES))
    timing = counts.tolist(), float(latencies.sum()), time.monotonic() - started
    return Delivered(source, statuses, rejected, bad_rows, routed, errors, *timing, last)


def _alert(part: Enriched, row: int) -> dict[str, Any]:
    names = ("survey", "alert_id", "object_id", "status")
    return {name: part.packets.column(name)[row].as_py() for name in names}
