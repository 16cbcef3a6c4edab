"""`notify`: from an alert to its message, and keeping up with Rubin's peak. Linux only.

uv run python -m benchmarks.notify
uv run python -m benchmarks.notify --tenfold

Messages go to a server on loopback, as plain JSON with the light curve.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import click
import numpy as np
import pyarrow as pa

import broker_module as rb
from benchmarks.serve import RATE, Sender, copies, in_batches, patterns, peak_megabytes
from benchmarks.timing import COMMAND, duration, heading, row
from broker_module.alerts.decoder import Decoder
from broker_module.compiled.arrow import numbers
from broker_module.packets.reading import to_batch, to_dicts
from broker_module.pipeline import Pipeline
from broker_module.simulation.stream import simulate
from broker_module.targets import dates
from broker_module.web.store import Store, StoreOptions
from tests.kafka import Cluster, wait_for
from tests.notify.receivers import Webhook
from tests.worker.harness import Deployment

USUAL_SOURCES = 100_000
SITE = {"site": "pachon", "min_hours": 0}  # so that there are targets at dawn too
TIMED_ALERTS = 9  # in a row: a few more in one minute would be a burst, and wait for a digest


@contextmanager
def following(kafka: Cluster, topic: str, state: Path, url: str, **choices) -> Iterator[int]:
    """The id of a `notify` process that has read the topic's backlog."""
    options = {"servers": kafka.servers, "topic": topic, "state": state, "to": url, **choices}
    words = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    log = state.with_suffix(".log")
    with log.open("w") as file, subprocess.Popen([*COMMAND, "notify", *words], stderr=file) as own:
        try:
            wait_for(lambda: own.poll() is not None or "Up to date" in log.read_text(), log, 900)
            assert own.poll() is None, log.read_text()
            yield own.pid
        finally:
            own.terminate()


def alerts_of_targets(count: int) -> dict[str, bytes]:
    """By object: one alert of last night's, which is enough to make a fitted target of it."""
    today = int(dates.now() - 0.5)
    alerts = [each.value for each in simulate(4000, nights=30, start_mjd=today - 29)]
    packets = Pipeline(None).process(Decoder().decode(alerts).alerts)
    by_id = dict(zip(packets["alert_id"].to_pylist(), alerts))
    listed = rb.plan(packets, filter="rising", max_age=3).to_pylist()
    apart = {(round(each["ra"], 1), round(each["dec"], 1)): each for each in listed}
    return {each["object_id"]: by_id[each["alert_id"]] for each in list(apart.values())[:count]}


def latencies(kafka: Cluster, count: int, load: pa.RecordBatch | None) -> list[float]:
    """Seconds from sending each alert to its message, beside a `load` of packets if given."""
    seconds = []
    with (
        tempfile.TemporaryDirectory() as folder,
        Deployment(folder, kafka) as deployment,
        Webhook() as webhook,
    ):
        alerts = alerts_of_targets(count)
        deployment.start().await_ready()
        with following(kafka, deployment.packets, Path(folder, "state"), webhook.url):
            if load:
                sender = Sender(kafka.servers, deployment.packets, load, USUAL_SOURCES)
                sender.start()
            for name, alert in alerts.items():
                sent = time.time()
                deployment.send([alert])
                wait_for(lambda name=name: name in webhook.names, name)
                seconds.append(webhook.posts[-1].time - sent)
                assert webhook.posts[-1].json["attachments"], "the message has no light curve"
            if load:
                sender.stop.set()
                sender.join()
    return seconds


def no_targets(packets: pa.RecordBatch) -> pa.RecordBatch:
    """Those that fail the usual filters."""
    alone = copies(packets, np.arange(len(packets)), 0)
    targets = rb.plan(alone, max_age=np.inf)["alert_id"].to_pylist()
    return packets.take(numbers(np.setdiff1d(np.arange(len(packets)), targets)))


def from_alert_to_message(kafka: Cluster, packets: pa.RecordBatch, count: int) -> None:
    heading("From alert to message", "Median", "Slowest", "Alerts")
    loads = {"a quiet topic": None, f"beside {RATE:,} packets a second": no_targets(packets)}
    for case, load in loads.items():
        times = latencies(kafka, count, load)
        row(case, duration(statistics.median(times)), duration(max(times)), len(times))


def lengthened(packets: pa.RecordBatch, times: int) -> pa.RecordBatch:
    """With each point of the photometry so many times."""
    longer = list(to_dicts(packets))
    for packet in longer:
        points = packet["photometry"].items()
        packet["photometry"] = {
            name: values and [value for value in values for _ in range(times)]
            for name, values in points
        }
    return to_batch(longer)


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def keeping_up(kafka: Cluster, packets: pa.RecordBatch, n_sources: int, seconds: float) -> None:
    """Send RATE packets a second of stored sources, and then some of new ones."""
    new = n_sources + np.arange(len(packets))
    last = copies(packets, new, 0)
    # As on a real night, few of the sources are within the telescope's reach.
    [brightest] = rb.plan(last, at="now", sort="mag", limit=1, **SITE).to_pylist()
    choices = {**SITE, "mag_limit": brightest["night_mag"] + 0.1}
    awaited = set(rb.plan(last, at="now", **choices)["object_id"].to_pylist())
    assert brightest["object_id"] in awaited
    with tempfile.TemporaryDirectory() as folder, Webhook() as webhook:
        state = Path(folder, "state")
        with closing(Store(StoreOptions(Path(f"{state}-sources")))) as store:
            for pragma in ("journal_mode = OFF", "synchronous = OFF"):  # only while filling it
                store.database.execute(f"PRAGMA {pragma}")
            for batch in in_batches(packets, n_sources, n_sources):
                store.add(batch)
        os.sync()
        topic = kafka.topic()
        with following(kafka, topic, state, webhook.url, **choices) as pid:
            wait_for(lambda: webhook.posts, "the first digest", 900)
            sender = Sender(kafka.servers, topic, packets, n_sources)
            cpu = cpu_seconds(pid)
            start = time.time()
            sender.start()
            time.sleep(seconds)
            sender.stop.set()
            sender.join()
            rate = sender.sent / (time.time() - start)
            n_before = len(webhook.posts)
            sender.send(new)
            ended = time.time()

            def have_come() -> bool:
                return awaited <= {name for post in webhook.posts[n_before:] for name in post.names}

            wait_for(have_come, "the last targets", 900)
            points = np.mean([len(each) for each in packets["photometry"].field("mjd")])
            row(
                f"{n_sources:,}",
                f"{points:.0f}",
                f"{rate:,.0f}",
                f"{sender.sent / (cpu_seconds(pid) - cpu):,.0f}",
                duration(webhook.posts[-1].time - ended),
                f"{peak_megabytes(pid):.0f} MB",
            )
        kafka.delete(topic)


@click.command(help=__doc__)
@click.option("--smoke", is_flag=True, help="A small run that only checks the script.")
@click.option("--tenfold", is_flag=True, help="Ten times the points, then the sources: minutes.")
def main(smoke: bool, tenfold: bool) -> None:
    packets = patterns()
    n_sources = 2000 if smoke else USUAL_SOURCES
    sizes = [(packets, n_sources)]
    with tempfile.TemporaryDirectory() as folder, Cluster(folder) as kafka:
        if tenfold:
            sizes = [(lengthened(packets, 10), n_sources), (packets, 10 * n_sources)]
        else:
            from_alert_to_message(kafka, packets, 2 if smoke else TIMED_ALERTS)
        heading("Sources", "Points", "Sent a second", "A CPU second", "Last digest after", "Memory")
        for sent, stored in sizes:
            keeping_up(kafka, sent, stored, seconds=4 if smoke else 20)


if __name__ == "__main__":
    main()
