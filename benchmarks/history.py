"""How fast the history is when it is large, when its light curves are long, and when upgraded.

    uv run python -m benchmarks.history DATA_FOLDER [--postgres] [--smoke]

Alerts fall anywhere on the sky, which is the worst case for the indexes. Times are by the clock,
so that a database server's work and the disk's count.
"""

from __future__ import annotations

import time
from contextlib import closing
from pathlib import Path

import click
import numpy as np

from benchmarks.alerts import scattered_messages
from benchmarks.history_inputs import BATCH, RUBIN, ZTF, add, alerts_at, locations, night, position
from benchmarks.timing import duration, heading, once, row
from benchmarks.worker import local_kafka, worker_speed
from broker_module.alerts.decoder import Decoder
from broker_module.history import sky
from broker_module.history.database import FORMAT
from broker_module.history.format_1 import OLD_OBJECTS, OLD_POINT
from broker_module.history.reports import ONE_SECOND
from broker_module.history.store import Store, connect, open_store
from broker_module.schema.epochs import SECONDS_A_DAY


def alert_times(store: Store, pattern, numbers: np.ndarray, visits: range) -> tuple[str, str]:
    """The history's time for an alert: by the clock, and of this process's CPU."""
    clock = cpu = 0.0
    for batch in (batch for visit in visits for batch in night(pattern, numbers, visit)):
        before = time.process_time()
        clock += once(add, store, [batch])
        cpu += time.process_time() - before
    count = len(numbers) * len(visits)
    return duration(clock / count), duration(cpu / count)


def history_alone(location: str | Path, objects: int, alerted: int) -> None:
    with open_store(location) as store:
        add(store, night(RUBIN, np.arange(objects), 0))
        chosen = np.random.default_rng(0).choice(objects, alerted, replace=False)
        add(store, night(RUBIN, chosen, RUBIN.window))
        visits = range(RUBIN.window + 1, RUBIN.window + 6)
        row(f"{objects:,}", "Rubin, 1,150 rows", *alert_times(store, RUBIN, chosen, visits))
        visits = range(ZTF.window, ZTF.window + 5)
        row(f"{objects:,}", "ZTF, 40 rows", *alert_times(store, ZTF, objects + chosen, visits))


def worker_on_long_histories(data: Path, location: str | Path, count: int, points: int) -> None:
    """Real ZTF alerts, Kafka to Kafka, each of a source that has `points` earlier points."""
    numbers = np.arange(count)
    messages, decoder = scattered_messages(data, numbers, *position(numbers)), Decoder()
    pattern = ZTF._replace(window=points)
    with open_store(location) as store:
        for start in range(0, count, BATCH):
            heads = decoder.decode(messages[start : start + BATCH]).alerts.heads
            earlier = alerts_at(pattern, numbers[start : start + BATCH], points - 1)
            days = np.floor(heads["mjd"] - earlier.heads["mjd"]) - 40
            earlier.heads["object_id"] = heads["object_id"]
            for records, shift in ((earlier.heads, days), (earlier.rows, days.repeat(2 * points))):
                records["mjd"] += shift
                records["exposure"] += shift.astype(int) * SECONDS_A_DAY * ONE_SECOND
            add(store, [earlier])
    with local_kafka() as kafka:
        speed = worker_speed(kafka, messages, location)
    rates = (f"{rate:,.0f}" for rate in (speed.per_cpu_second, speed.per_second))
    row(f"{points:,}", *rates, f"{speed.peak_bytes / 1e6:.0f}")


def upgrade(location: str | Path, objects: int, points: int = 50) -> None:
    """Time the upgrade of a history of format 1."""
    curve = np.zeros(points, OLD_POINT)
    curve["mjd"] = curve["first_reported"] = 60_000 + np.arange(points)
    curve["survey"], curve["flux_err"] = 1, 1
    rest = 60_000.0, 60_000.0 + points, 20_000, curve.tobytes()
    with closing(connect(location)) as database:
        with database.transaction():
            database.create(FORMAT)
            database.insert(FORMAT, [(1,)])
            database.create(OLD_OBJECTS)
        for numbers in np.array_split(np.arange(objects), 1 + objects // 10_000):
            ra, dec = position(numbers)
            places = zip(numbers.tolist(), sky.cell_of(ra, dec).tolist(), ra.tolist(), dec.tolist())
            with database.transaction():
                database.insert(OLD_OBJECTS, [(f"lsst:{n}", *at, *rest) for n, *at in places])
    row(f"{objects:,}", points, duration(once(lambda: open_store(location).close())))


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--postgres", is_flag=True, help="Start a PostgreSQL server, in place of SQLite.")
@click.option("--smoke", is_flag=True, help="A small run, to check the benchmark itself.")
def main(data: Path, postgres: bool, smoke: bool) -> None:
    scale = 50 if smoke else 1
    with locations(postgres) as new_location:
        heading("Objects stored", "Alert", "History, by the clock", "CPU")
        for objects in (100_000, 1_000_000):
            history_alone(new_location(), objects // scale, 5000 // scale)
        heading("Points of each source", "Alerts a CPU second", "By the clock", "Peak MB")
        for count, points in ((5000, 1000), (1000, 3000), (100, 20_000))[: 1 if smoke else None]:
            worker_on_long_histories(data, new_location(), count // scale, points)
        heading("Objects upgraded", "Points each", "Time")
        for objects in (20_000, 200_000):
            upgrade(new_location(), objects // scale)


if __name__ == "__main__":
    main()
