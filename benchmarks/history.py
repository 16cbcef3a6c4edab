"""Does an alert cost more in a large history, and does memory stay flat over a long run?

    uv run python -m benchmarks.history DATA_FOLDER [--postgres]

Fills one history with 100,000 objects and one with 10 million, scattered over the sky, and times
the same kind of alerts through both: in this process, and through the real worker and Kafka. The
alerts fall anywhere on the sky, which is the worst case for the indexes: half are of stored
objects, and half of new ones. Then a million alerts go through the larger history while resident
memory is sampled.

To fill quickly, stored objects hold one point each; the 10 million take about 2 GB of disk.
"""

from __future__ import annotations

import resource
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import click
import numpy as np

from benchmarks.alerts import scattered_messages, ztf_name
from benchmarks.timing import heading, row
from benchmarks.worker import local_kafka, worker_speed
from broker_module.alerts.batch import HEAD, ROW, Alerts
from broker_module.history.merge import STORED
from broker_module.history.sky import cell_of
from broker_module.history.store import Store, open_store
from broker_module.packets.framing import Framer
from broker_module.photometry import DETECTION, unknown_context
from broker_module.pipeline import Pipeline
from tests.postgres import running_server

BATCH, ROWS, ROUNDS = 1000, 30, 5
FIRST_MJD = 61000.0
FILL_STEP = 200_000
WORKER, PIPELINE, HISTORY = "The worker", "History, fit and encoding", "History alone"


def position(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where object number n lies: evenly over the sphere, and far from numbers near it."""
    return numbers * 0.7548776662466927 % 1 * 360, np.degrees(
        np.arcsin(numbers * 0.5698402909980532 % 1 * 2 - 1)
    )


def fill(store: Store, count: int, postgres: bool) -> None:
    """Bulk-load objects with even numbers, and build the indexes afterwards."""
    point = np.zeros(1, STORED)
    point[["mjd", "flux", "flux_err", "kind"]] = FIRST_MJD - 40, 2000, 200, DETECTION
    rest = FIRST_MJD - 40, FIRST_MJD - 40, int(time.time() // 86400) - 1, point.tobytes()
    connection = store.database._connection
    with store.database.transaction():
        for column in ("cell", "written"):
            connection.execute(f"DROP INDEX rainbow_objects_{column}")
    for start in range(0, count, FILL_STEP):
        numbers = 2 * np.arange(start, min(start + FILL_STEP, count))
        ra, dec = position(numbers)
        places = zip(numbers.tolist(), cell_of(ra, dec).tolist(), ra.tolist(), dec.tolist())
        rows = ((f"ztf:{ztf_name(n)}", 0, cell, ra, dec, *rest) for n, cell, ra, dec in places)
        with store.database.transaction():
            if postgres:
                from broker_module.history.postgres import TYPES

                with connection.cursor().copy("COPY rainbow_objects FROM STDIN BINARY") as copy:
                    copy.set_types(TYPES)
                    for values in rows:
                        copy.write_row(values)
            else:
                connection.executemany(f"INSERT INTO rainbow_objects VALUES ({'?,' * 8}?)", rows)
    with store.database.transaction():
        for column in ("cell", "written"):
            connection.execute(
                f"CREATE INDEX rainbow_objects_{column} ON rainbow_objects ({column})"
            )
    connection.execute("VACUUM ANALYZE" if postgres else "PRAGMA wal_checkpoint(TRUNCATE)")


def stream(stored: int, seed: int) -> Iterator[Alerts]:
    """Endless batches of rising supernovae, each alert with a month of detections."""
    rng = np.random.default_rng(seed)
    days = np.arange(ROWS) - ROWS + 1.0
    shape = 50_000 * np.exp(-(days + 12) / 25) / (1 + np.exp(-(days + 12) / 4))
    while True:
        numbers = rng.integers(2 * stored, size=BATCH)
        heads, rows = np.zeros(BATCH, HEAD), np.zeros((BATCH, ROWS), ROW)
        heads["object_id"] = [ztf_name(number) for number in numbers]
        heads["ra"], heads["dec"] = position(numbers)
        rows["mjd"], rows["exposure"] = FIRST_MJD + days, (FIRST_MJD + days) * 1e6
        rows["flux"], rows["flux_err"] = shape + rng.normal(0, 500, rows.shape), 500
        rows["band"], rows["kind"] = np.arange(ROWS) % 2, DETECTION
        heads["mjd"], heads["exposure"] = rows["mjd"][:, -1], rows["exposure"][:, -1]
        yield Alerts(heads, unknown_context(BATCH), rows.ravel(), np.arange(BATCH + 1) * ROWS)


def microseconds(work, batches: Iterator[Alerts], count: int) -> float:
    """Wall time an alert, so that a database server's work and the disk's are counted."""
    alerts = [next(batches) for _ in range(count)]
    start = time.perf_counter()
    for batch in alerts:
        work(batch)
    return (time.perf_counter() - start) / (count * BATCH) * 1e6


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--small", default=100_000, show_default=True, help="Objects in the first history.")
@click.option("--large", default=10_000_000, show_default=True, help="Objects in the second.")
@click.option("--timed", default=25_000, show_default=True, help="Alerts in each measurement.")
@click.option("--alerts", default=1_000_000, show_default=True, help="Alerts in the long run.")
@click.option("--postgres", is_flag=True, help="Start a PostgreSQL server, in place of SQLite.")
def main(data: Path, small: int, large: int, timed: int, alerts: int, postgres: bool) -> None:
    framer, rng = Framer(), np.random.default_rng(1)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(running_server()) if postgres else None
        works, streams, places = {}, {}, {}
        for size in (small, large):
            places[size] = server.new_database() if server else folder / f"{size}.db"
            store = stack.enter_context(open_store(places[size]))
            fill(store, size, postgres)
            pipeline, streams[size] = Pipeline(store), stream(size, seed=0)
            works[HISTORY, size] = store.join
            works[PIPELINE, size] = lambda batch, own=pipeline: framer.frame(own.process(batch))
            works[PIPELINE, size](next(streams[size]))  # compiles

        # Taking turns spreads any drift of the machine over all the measurements.
        costs: defaultdict[tuple[str, int], float] = defaultdict(float)
        for _ in range(ROUNDS):
            for (name, size), work in works.items():
                count = max(timed // (ROUNDS * BATCH), 1)
                costs[name, size] += microseconds(work, streams[size], count) / ROUNDS

        heading("Alerts", "Resident MB")
        count = max(alerts // (10 * BATCH), 1)
        for tenth in range(1, 11):
            for _ in range(count):
                works[PIPELINE, large](next(streams[large]))
            row(f"{tenth * count * BATCH:,}", f"{resident_megabytes():.0f}")

        # Last, because its messages swell this process.
        with local_kafka() as kafka:
            for size in (small, large, large, small):
                numbers = rng.choice(2 * size, timed // 2, replace=False)
                messages = scattered_messages(data, numbers, *position(numbers))
                costs[WORKER, size] += (
                    1e6 / worker_speed(kafka, messages, places[size]).per_second / 2
                )

        heading("µs an alert", f"{small:,} objects", f"{large:,} objects", "Ratio")
        for name in (WORKER, PIPELINE, HISTORY):
            few, many = costs[name, small], costs[name, large]
            row(name, f"{few:.0f}", f"{many:.0f}", f"{many / few:.2f}")


if __name__ == "__main__":
    main()
