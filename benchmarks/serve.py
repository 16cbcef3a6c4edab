"""The page with a million sources while a topic grows, and `targets` with a site. Linux only.

uv run python -m benchmarks.serve page
uv run python -m benchmarks.serve targets
"""

from __future__ import annotations

import itertools
import os
import random
import re
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import click
import httpx
import numpy as np
import pyarrow as pa
from confluent_kafka import Producer

from benchmarks.timing import COMMAND, command, duration, heading, row
from broker_module.alerts.decoder import Decoder
from broker_module.compiled.arrow import as_numpy, lists, numbers, strings
from broker_module.history.store import open_store
from broker_module.packets.files import packet_writer
from broker_module.packets.framing import Framer
from broker_module.pipeline import Pipeline
from broker_module.simulation.stream import simulate
from broker_module.targets import dates
from broker_module.web.refit import warm_up
from broker_module.web.store import Store, StoreOptions
from tests.kafka import QUIET, Cluster, wait_for

RATE = 1100  # packets a second, Rubin's peak
SITE = {"site": "pachon"}
PAGE = {**SITE, "limit": 50, "pictures": True}  # as the browser asks
LISTS = {
    "the page as it opens": PAGE,
    "every source, next to peak": {**PAGE, "filter": "all"},
    "every source, brightest": {**PAGE, "filter": "all", "sort": "mag"},
    "cut by magnitude and Moon": {**PAGE, "filter": "all", "mag_limit": 22, "min_moon": 30},
    "one class": {**PAGE, "filter": "class:tde:0.2", "sort": "tde"},
    "after a trigger": {**PAGE, "near": "197.45 -23.38", "within": 10, "first_after": "2020-01-01"},
    "a part of a name": {**PAGE, "search": "4242"},
    "the API's 500 rows": {**SITE, "filter": "all"},
}

smoke_option = click.option(
    "--smoke", is_flag=True, help="A small run that only checks the script."
)


def patterns() -> pa.RecordBatch:
    """Real packets of the last two nights of a simulated month. None is stale, the worst case."""
    today = int(dates.now() - 0.5)
    messages = [message.value for message in simulate(4000, nights=30, start_mjd=today - 29)]
    with closing(open_store(None)) as history:
        packets = Pipeline(history).process(Decoder().decode(messages).alerts)
    fixed = np.array([status != "solar_system" for status in packets["status"].to_pylist()])
    return packets.filter(numbers(fixed & (as_numpy(packets["mjd"]) > today - 1)))


def copies(packets: pa.RecordBatch, sources: np.ndarray, first_alert: int) -> pa.RecordBatch:
    """A packet for each numbered source. The sources cover the sky evenly."""
    packets = packets.take(numbers(sources % len(packets)))
    names = [str(2**58 + source) for source in sources.tolist()]
    ids = [f"{survey}:{name}" for survey, name in zip(packets["survey"].to_pylist(), names)]
    columns = {
        **dict(zip(packets.schema.names, packets.columns)),
        "object_id": strings(names),
        "matched_ids": lists(np.arange(len(ids) + 1), strings(ids)),
        "alert_id": numbers(first_alert + np.arange(len(ids))),
        "ra": numbers(sources * 137.50776405 % 360),
        "dec": numbers(np.degrees(np.arcsin(sources * 2**0.5 % 2 - 1))),
    }
    return pa.RecordBatch.from_arrays(list(columns.values()), schema=packets.schema)


def in_batches(packets: pa.RecordBatch, count: int, n_sources: int) -> Iterator[pa.RecordBatch]:
    for start in range(0, count, 5000):
        yield copies(packets, np.arange(start, min(start + 5000, count)) % n_sources, start)


class Sender(threading.Thread):
    """Sends RATE packets a second, each of a stored source taken at random, until `stop` is set."""

    def __init__(self, servers: str, topic: str, packets: pa.RecordBatch, n_sources: int) -> None:
        super().__init__(daemon=True)
        self.producer = Producer({"bootstrap.servers": servers, "linger.ms": 20, **QUIET})
        self.servers = servers
        self.topic, self.packets, self.n_sources = topic, packets, n_sources
        self.stop, self.sent = threading.Event(), 0

    def send(self, sources: np.ndarray) -> None:
        keys, values = Framer().frame(copies(self.packets, sources, 10**9 + self.sent))
        for key, value in zip(keys, values):
            self.producer.produce(self.topic, value, key)
        self.producer.poll(0)
        self.sent += len(sources)

    def run(self) -> None:
        rng, start = np.random.default_rng(0), time.monotonic()
        for step in itertools.count(1):
            self.send(rng.integers(self.n_sources, size=RATE // 5))
            if self.stop.wait(max(0, start + step / 5 - time.monotonic())):
                return


def peak_megabytes(pid: int) -> float:
    """The sum of the most memory that a process and each of its children has held."""
    own = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return own + sum(peak_megabytes(int(child)) for child in children)


def measure(client: httpx.Client, sender: Sender, seconds: float) -> None:
    """Ask for each list and for a source in turn, while the sender runs."""
    n_sources, times = sender.n_sources, {name: [] for name in [*LISTS, "a source's page"]}

    def ask(path: str, **query: object) -> dict:
        return client.get(f"/api/{path}", params=query).raise_for_status().json()

    def wait_for_a_new_source() -> None:
        before = ask("status")["n_sources"]
        sender.send(np.array([before]))
        wait_for(lambda: ask("status")["n_sources"] > before, "a new source")

    wait_for_a_new_source()
    fitted = [target["id"] for target in ask("targets", filter="rising")["targets"]]
    ask("source", id=fitted[0])  # the kernels have loaded
    start, before = time.monotonic(), sender.sent
    sender.start()
    while time.monotonic() < start + seconds:
        for name in times:
            source = {**SITE, "id": random.choice(fitted)}
            asked = time.perf_counter()
            ask("targets", **LISTS[name]) if name in LISTS else ask("source", **source)
            times[name].append(time.perf_counter() - asked)
            time.sleep(0.1)
    sender.stop.set()
    sender.join()
    ended, sent = time.monotonic(), sender.sent - before
    wait_for_a_new_source()

    heading(f"{n_sources:,} sources, at Cerro Pachón", "Median", "Slowest", "Requests")
    for name, own in times.items():
        row(name, duration(statistics.median(own)), duration(max(own)), len(own))
    print(
        f"\nPackets were sent at {sent / (ended - start):,.0f} a second. "
        f"The last was on the page {duration(time.monotonic() - ended)} later."
    )


def look_back(client: httpx.Client) -> None:
    """Ask twice for a night that has ended. The first time, its sources are made again."""
    night = dates.date_of(int(dates.now() - 0.5) - 2).isoformat()  # half have had a packet since
    for turn in ("at first", "after that"):
        asked = time.perf_counter()
        client.get("/api/targets", params={**PAGE, "night": night}, timeout=600).raise_for_status()
        print(f"A past night's list took {duration(time.perf_counter() - asked)} {turn}.")


def fill(path: Path, packets: pa.RecordBatch, n_sources: int) -> None:
    """Make a store, and the kernels that its server needs, as compiling them takes memory."""
    start = time.monotonic()
    with closing(Store(StoreOptions(path))) as store:
        for pragma in ("journal_mode = OFF", "synchronous = OFF"):  # only while filling it
            store.database.execute(f"PRAGMA {pragma}")
        for batch in in_batches(packets, n_sources, n_sources):
            store.add(batch)
    with path.open("rb") as file:
        os.fsync(file)  # or the server's first checkpoint would wait for all of it
    print(f"Stored in {duration(time.monotonic() - start)}: {path.stat().st_size / 1e9:.2f} GB.")
    warm_up()


def serve(path: Path, sender: Sender, seconds: float) -> None:
    """Measure the real command, as it follows the sender's topic into the store."""
    arguments = ["--servers", sender.servers, "--topic", sender.topic, "--store", path, "--port=0"]
    start = time.monotonic()
    with subprocess.Popen(
        [*COMMAND, "serve", *arguments], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            url = re.search(r"http://\S+", server.stderr.readline())[0]
            print(f"The server started in {duration(time.monotonic() - start)}.")
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                measure(client, sender, seconds)
                print(f"The processes' peaks add up to {peak_megabytes(server.pid):.0f} MB.")
                look_back(client)
                print(f"With that they add up to {peak_megabytes(server.pid):.0f} MB.")
        finally:
            server.terminate()


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@smoke_option
@click.option("--sources", "n_sources", default=1_000_000)
def page(smoke: bool, n_sources: int) -> None:
    n_sources, packets = 5000 if smoke else n_sources, patterns()
    with tempfile.TemporaryDirectory() as name:
        path = Path(name) / "page.sqlite"
        fill(path, packets, n_sources)
        with Cluster(Path(name) / "kafka") as kafka:
            serve(
                path, Sender(kafka.servers, kafka.topic(), packets, n_sources), 3 if smoke else 25
            )


@main.command()
@smoke_option
def targets(smoke: bool) -> None:
    packets = patterns()
    heading("`targets --site`, packets (sources)", "Table", "CSV of all", "Memory")
    with tempfile.TemporaryDirectory() as name:
        path = Path(name) / "packets.parquet"
        for count in (500,) if smoke else (20_000, 200_000):
            with packet_writer(path) as write:
                for batch in in_batches(packets, count, count // 2):
                    write(batch)
            site = "targets", path, "--site", SITE["site"], "--mag-limit", 24
            table, _ = command(*site)
            whole, megabytes = command(*site, "--filter", "all", "-o", path.with_suffix(".csv"))
            row(
                f"{count:,} ({count // 2:,})",
                duration(table),
                duration(whole),
                f"{megabytes:.0f} MB",
            )


if __name__ == "__main__":
    main()
