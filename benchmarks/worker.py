"""The real worker, Kafka to Kafka, beside the reference stack on the same broker. Linux only.

uv run python -m benchmarks.worker DATA_FOLDER
"""

from __future__ import annotations

import itertools
import statistics
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple, Union

import click
import numpy as np
from confluent_kafka import Consumer, Producer

from benchmarks import alerts, peer
from broker_module.alerts.decoder import Decoder
from broker_module.kafka.replay import paced
from tests.kafka import QUIET, Cluster
from tests.postgres import running_server
from tests.worker.harness import Deployment, WorkerProcess, ids_of_packets

BACKLOG_BYTES = 10**9
WARM_UP = 20  # messages that load the kernels and join the group, and are not counted
# The sender shares the cores. If it falls behind, that shows in the rate that was really sent.
LIGHT_SENDER = {"acks": 1, "linger.ms": 20, "batch.size": 8 << 20, "message.max.bytes": 10 << 20}

History = Union[str, Path, None]  # PostgreSQL's URL, a SQLite file, or a new one


class WorkerSpeed(NamedTuple):
    per_cpu_second: float  # alerts, over every thread of the worker's process
    per_second: float  # by the clock, with the broker and the database on the same machine
    peak_bytes: int
    sent_bytes: float  # of a packet's key and value, on average, as a subscriber gets them
    stored_bytes: float  # of a packet once compressed, as it crosses the network and lies on disk


class PeerSpeed(NamedTuple):
    per_cpu_second: float  # from its median alert, which favours it
    mean_per_cpu_second: float


class Latency(NamedTuple):
    rate: float  # alerts a second, as they were really sent
    median: float  # seconds
    p99: float


@contextmanager
def local_kafka() -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory() as folder, Cluster(folder) as kafka:
        yield kafka


def worker_speed(
    kafka: Cluster, messages: Iterable[bytes], history: History = None, **settings: object
) -> WorkerSpeed:
    """One worker with these settings, on a backlog that comes a gigabyte at a time."""
    messages = iter(messages)
    first = list(itertools.islice(messages, WARM_UP))
    total, cpu, seconds = WARM_UP, 0.0, 0.0
    with _warm_worker(kafka, first, history, **settings) as (deployment, worker):
        while backlog := _next_backlog(messages):
            total += len(backlog)
            cpu -= worker.metric("process_cpu_seconds_total")
            with worker.paused():
                deployment.send(backlog)
            started = time.perf_counter()
            deployment.await_commit(total, 3000)
            seconds += time.perf_counter() - started
            cpu += worker.metric("process_cpu_seconds_total")
            kafka.remove_oldest(deployment.alerts, total)
        sizes = [len(each) + len(each.key()) for each in kafka.messages(deployment.packets)]
        assert len(sizes) == total, worker.text()
        peak, stored = worker.peak_bytes(), kafka.stored_bytes(deployment.packets) / total
    count = total - WARM_UP
    return WorkerSpeed(count / cpu, count / seconds, peak, statistics.mean(sizes), stored)


def _next_backlog(messages: Iterator[bytes]) -> list[bytes]:
    backlog, size = [], 0
    while size < BACKLOG_BYTES and (message := next(messages, None)):
        backlog.append(message)
        size += len(message)
    return backlog


def peer_speed(kafka: Cluster, messages: Sequence[bytes]) -> PeerSpeed:
    """fastavro, light-curve and fastavro, between a plain consumer and producer."""
    source, output = kafka.topic(), kafka.topic()
    kafka.send(source, messages)
    client = {"bootstrap.servers": kafka.servers, **QUIET}
    producer = Producer({**client, "enable.idempotence": True})
    reading = {**client, "group.id": source, "auto.offset.reset": "earliest"}
    histories: dict[str, dict] = {}
    costs = []
    with closing(Consumer(reading)) as consumer:
        consumer.subscribe([source])
        for _ in messages:
            before = time.process_time()
            producer.produce(output, peer.process(consumer.poll(60).value(), histories))
            costs.append(time.process_time() - before)
        assert producer.flush(60) == 0
    return PeerSpeed(1 / statistics.median(costs[1:]), 1 / statistics.mean(costs[1:]))


def latency(kafka: Cluster, messages: Sequence[bytes], rate: float, url: str | None) -> Latency:
    """From when the broker logs each alert until it logs the alert's packet."""
    with _warm_worker(kafka, messages, url) as (deployment, _):
        producer = Producer({"bootstrap.servers": kafka.servers, **LIGHT_SENDER, **QUIET})
        for message in paced(((0.0, each) for each in messages[WARM_UP:]), rate):
            producer.produce(deployment.alerts, message)
            producer.poll(0)
        assert producer.flush(60) == 0
        deployment.await_commit(len(messages), 3000)
        decoder, sent, arrived = Decoder(), {}, {}
        for each in kafka.messages(deployment.alerts):
            (alert_id,) = decoder.decode([each.value()]).alerts.heads["alert_id"].tolist()
            sent[alert_id] = each.timestamp()[1] / 1000
        for each in kafka.messages(deployment.packets):
            (alert_id,) = ids_of_packets([each])
            arrived[alert_id] = each.timestamp()[1] / 1000
    timed = sorted(sent, key=sent.get)[WARM_UP:]
    delays = [arrived[alert_id] - sent[alert_id] for alert_id in timed]
    real_rate = len(timed) / (sent[timed[-1]] - sent[timed[0]])
    return Latency(real_rate, *np.percentile(delays, [50, 99]).tolist())


@contextmanager
def _warm_worker(
    kafka: Cluster, messages: Sequence[bytes], history: History, **settings: object
) -> Iterator[tuple[Deployment, WorkerProcess]]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Deployment(folder, kafka, message_timestamp_type="LogAppendTime") as deployment,
    ):
        del deployment.reading["refresh_seconds"]
        deployment.alerts = kafka.topic(
            message_timestamp_type="LogAppendTime", file_delete_delay_ms=0
        )
        deployment.reading["topics"] = [deployment.alerts]
        deployment.settings.update(settings)
        if history:
            deployment.settings["history"] = {
                "path" if isinstance(history, Path) else "url": history
            }
        deployment.send(messages[:WARM_UP])
        worker = deployment.start()
        deployment.await_commit(WARM_UP)
        yield deployment, worker
        worker.stop()
        kafka.delete(deployment.alerts)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--ztf", default=20_000, show_default=True, help="Alerts made from BTS curves.")
@click.option("--rubin", default=4000, show_default=True, help="Copies of deep-field alerts.")
@click.option("--peer", "n_peer", default=200, show_default=True, help="Alerts for the peer.")
def main(data: Path, ztf: int, rubin: int, n_peer: int) -> None:
    with ExitStack() as stack:
        kafka = stack.enter_context(local_kafka())
        database = stack.enter_context(running_server())
        kinds = [("ZTF", alerts.ztf_messages, ztf), ("Rubin", alerts.rubin_messages, rubin)]
        for name, make, count in kinds:
            messages = make(data, count)
            ours = worker_speed(kafka, messages)
            theirs = peer_speed(kafka, make(data, n_peer))
            print(
                f"{name}: {ours.per_cpu_second:,.0f} alerts a CPU second "
                f"({ours.per_second:,.0f} a second) in {ours.peak_bytes / 1e6:.0f} MB; "
                f"{ours.per_cpu_second / theirs.per_cpu_second:.0f} times the reference stack's "
                f"{theirs.per_cpu_second:.1f} (by its mean, {theirs.mean_per_cpu_second:.1f}); "
                f"a packet has {ours.sent_bytes:,.0f} bytes, stored in {ours.stored_bytes:,.0f}"
            )
            full = worker_speed(kafka, messages, database.new_database())
            half = latency(kafka, messages, full.per_second / 2, database.new_database())
            print(
                f"{name}, PostgreSQL: {full.per_second:,.0f} alerts a second at full load; at "
                f"{half.rate:,.0f}, the median latency is {half.median:.2f} s and the 99th "
                f"percentile {half.p99:.2f} s"
            )


if __name__ == "__main__":
    main()
