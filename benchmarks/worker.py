"""Timing the real worker, Kafka to Kafka. As a program: its latency on PostgreSQL. Linux only.

uv run python -m benchmarks.worker DATA_FOLDER
"""

from __future__ import annotations

import itertools
import statistics
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple, Union

import click
import numpy as np
from confluent_kafka import OFFSET_END, Consumer, Message, Producer, TopicPartition

from benchmarks import alerts, peer
from benchmarks.history_inputs import BATCH
from benchmarks.other_release import environment_of
from broker_module.alerts.decoder import Decoder
from broker_module.kafka.cluster import consumer_config
from broker_module.kafka.producer import PRODUCER_CONFIG
from broker_module.kafka.replay import paced
from broker_module.worker.consumer import CONSUMER_CONFIG
from tests.kafka import QUIET, Cluster
from tests.postgres import Server, running_server
from tests.worker.harness import Deployment, ids_of_packets

BACKLOG_BYTES = 10**9
WARM_UP = 20  # messages that load the kernels and join the group, and are not counted
# The sender shares the cores. If it falls behind, that shows in the rate that was really sent.
LIGHT_SENDER = {"acks": 1, "linger.ms": 20, "batch.size": 8 << 20, "message.max.bytes": 10 << 20}

History = Union[str, Path, None]  # PostgreSQL's URL, a SQLite file, or a new one


class Setup(NamedTuple):
    """Workers of one group, each with a partition."""

    history: History = None
    settings: Mapping[str, object] | None = None
    checkout: Path | None = None  # of another release
    workers: int = 1
    server: Server | None = None  # the history's, whose CPU counts too


class WorkerSpeed(NamedTuple):
    per_cpu_second: float  # alerts, over every thread of the workers and of the setup's server
    per_second: float  # by the clock, with the broker and the database on the same machine
    peak_bytes: int
    sent_bytes: float  # of a packet's key and value, on average, as a subscriber gets them
    stored_bytes: float  # of a packet once compressed, as it crosses the network and lies on disk
    server_share: float  # of the CPU
    floor_seconds: float  # of CPU for an alert, only to read it and write its packet, or 0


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
    """One worker with these settings."""
    (speed,) = speeds_in_turn(kafka, messages, [Setup(history, settings)])
    return speed


def speeds_in_turn(
    kafka: Cluster, messages: Iterable[bytes], setups: Sequence[Setup], floor: bool = False
) -> list[WorkerSpeed]:
    """Each gigabyte of the messages goes to each setup in turn, so that all see the same drift."""
    messages = iter(messages)
    first = list(itertools.islice(messages, WARM_UP))
    count, least = 0, 0.0
    order = np.arange(len(setups))
    spent = np.zeros((len(setups), 3))
    with ExitStack() as stack:
        deployments = [stack.enter_context(_warm_workers(kafka, first, each)) for each in setups]
        while backlog := _next_backlog(messages):
            count += len(backlog)
            order = np.roll(order, 1)  # or the same one would always meet cold memory
            for k in order:
                setup, deployment = setups[k], deployments[k]
                spent[k] += _work_off(deployment, setup, backlog, WARM_UP + count)
                if floor and k == 0:
                    least += _read_and_write(kafka, deployment, len(backlog))
                for partition in range(setup.workers):
                    kafka.remove_oldest(deployment.alerts, OFFSET_END, partition)
        return [
            _speed(deployment, count, *seconds, least)
            for deployment, seconds in zip(deployments, spent.tolist())
        ]


def _work_off(deployment: Deployment, setup: Setup, backlog: list[bytes], total: int) -> np.ndarray:
    """A backlog's seconds: of the workers' CPU, of the database's, and by the clock."""

    def cpu_seconds() -> list[float]:
        own = sum(each.metric("process_cpu_seconds_total") for each in deployment.workers)
        return [own, setup.server.cpu_seconds() if setup.server else 0.0]

    before = cpu_seconds()
    with ExitStack() as stack:
        for worker in deployment.workers:
            stack.enter_context(worker.paused())
        deployment.send(backlog)
    before.append(time.perf_counter())
    deployment.await_commit(total, 3000)
    clock = time.perf_counter()
    return np.subtract([*cpu_seconds(), clock], before)


def _read_and_write(kafka: Cluster, deployment: Deployment, count: int) -> float:
    """The CPU seconds of a client that only reads the latest alerts and writes their packets.

    It has the worker's settings of Kafka, and waits for confirmation as often.
    """
    client = {"bootstrap.servers": kafka.servers, **QUIET}
    reading = {**client, **consumer_config(60), **CONSUMER_CONFIG, "group.id": "floor"}
    reading["enable.partition.eof"] = False

    def latest(topic: str) -> Iterator[Message]:
        with closing(Consumer(reading)) as consumer:
            consumer.assign([TopicPartition(topic, 0, kafka.count(topic) - count)])
            for _ in range(count):
                yield consumer.poll(60)

    packets = [(each.value(), each.key()) for each in latest(deployment.packets)]
    output, producer = kafka.topic(), Producer({**client, **PRODUCER_CONFIG})
    started = time.process_time()
    for number, (_, packet) in enumerate(zip(latest(deployment.alerts), packets), 1):
        producer.produce(output, *packet)
        if number % BATCH == 0 or number == count:
            assert producer.flush(60) == 0
    seconds = time.process_time() - started
    kafka.delete(output)
    return seconds


def _speed(
    deployment: Deployment, count: int, cpu: float, server_cpu: float, clock: float, least: float
) -> WorkerSpeed:
    kafka = deployment.source
    sizes = [len(each) + len(each.key()) for each in kafka.messages(deployment.packets)]
    assert len(sizes) == WARM_UP + count, deployment.workers[0].text()
    return WorkerSpeed(
        per_cpu_second=count / (cpu + server_cpu),
        per_second=count / clock,
        peak_bytes=max(worker.peak_bytes() for worker in deployment.workers),
        sent_bytes=statistics.mean(sizes),
        stored_bytes=kafka.stored_bytes(deployment.packets) / len(sizes),
        server_share=server_cpu / (cpu + server_cpu),
        floor_seconds=least / count,
    )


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
    with _warm_workers(kafka, messages, Setup(url)) as deployment:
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
def _warm_workers(kafka: Cluster, messages: Sequence[bytes], setup: Setup) -> Iterator[Deployment]:
    stamped = {"partitions": setup.workers, "message_timestamp_type": "LogAppendTime"}
    with (
        tempfile.TemporaryDirectory() as folder,
        Deployment(folder, kafka, **stamped) as deployment,
    ):
        del deployment.reading["refresh_seconds"]
        deployment.alerts = kafka.topic(**stamped, file_delete_delay_ms=0)
        deployment.reading["topics"] = [deployment.alerts]
        deployment.settings.update(setup.settings or {})
        if history := setup.history:
            deployment.settings["history"] = {
                "path" if isinstance(history, Path) else "url": history
            }
        environment = environment_of(setup.checkout) if setup.checkout else None
        workers = [deployment.start(env=environment) for _ in range(setup.workers)]
        for worker in workers:
            worker.await_log("assigned 1 partitions")
        deployment.send(messages[:WARM_UP])
        deployment.await_commit(WARM_UP)
        yield deployment
        for worker in workers:
            worker.stop()
        kafka.delete(deployment.alerts)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--ztf", default=20_000, show_default=True, help="Alerts made from BTS curves.")
@click.option("--rubin", default=4000, show_default=True, help="Copies of deep-field alerts.")
def main(data: Path, ztf: int, rubin: int) -> None:
    with ExitStack() as stack:
        kafka = stack.enter_context(local_kafka())
        database = stack.enter_context(running_server())
        kinds = [("ZTF", alerts.ztf_messages, ztf), ("Rubin", alerts.rubin_messages, rubin)]
        for name, make, count in kinds:
            messages = make(data, count)
            full = worker_speed(kafka, messages, database.new_database())
            half = latency(kafka, messages, full.per_second / 2, database.new_database())
            print(
                f"{name}, PostgreSQL: {full.per_second:,.0f} alerts a second at full load; at "
                f"{half.rate:,.0f}, the median latency is {half.median:.2f} s and the 99th "
                f"percentile {half.p99:.2f} s"
            )


if __name__ == "__main__":
    main()
