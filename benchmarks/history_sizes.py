"""What an alert costs the history in disk and in bytes written. Linux only.

    uv run python -m benchmarks.history_sizes [--postgres] [--smoke]

Bytes written include compaction. For SQLite they are all that the process writes, to the
write-ahead log and to the file. For PostgreSQL they are its write-ahead log, with a checkpoint
before each measurement, and disk is measured after a vacuum, which runs after every visit.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from benchmarks.history_inputs import RUBIN, ZTF, Pattern, add, locations, night
from benchmarks.timing import heading, row
from broker_module.history.store import open_store

# A part grows to its full size in about this many alerts, so a shorter run would flatter us.
COMPACTION_CYCLE = 800


class Bytes(NamedTuple):
    disk: float
    written: float


def on_server(url: str, statement: str) -> tuple | None:
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchone() if cursor.description else None


def totals(location: str | Path) -> Bytes:
    """So far, with the history closed."""
    if isinstance(location, Path):
        written = re.search(r"wchar: (\d+)", Path("/proc/self/io").read_text())[1]
        return Bytes(location.stat().st_size, int(written))
    on_server(location, "CHECKPOINT")
    query = "SELECT pg_database_size(current_database()), pg_current_wal_lsn() - '0/0'"
    return Bytes(*map(int, on_server(location, query)))


def cost(location: str | Path, pattern: Pattern, numbers: np.ndarray, visits: range) -> Bytes:
    """For each alert of these sources at these visits."""
    open_store(location).close()
    before = totals(location)
    with open_store(location) as store:
        for visit in visits:
            add(store, night(pattern, numbers, visit))
            if isinstance(location, str):
                on_server(location, "VACUUM")
    count = len(numbers) * len(visits)
    return Bytes(*((now - then) / count for now, then in zip(totals(location), before)))


@click.command(help=__doc__)
@click.option("--postgres", is_flag=True, help="Start a PostgreSQL server, in place of SQLite.")
@click.option("--smoke", is_flag=True, help="A small run, to check the benchmark itself.")
def main(postgres: bool, smoke: bool) -> None:
    scale = 50 if smoke else 1
    with locations(postgres) as new_location:
        with open_store() as store:  # the kernels' cache must not count as bytes written
            add(store, night(ZTF, np.arange(1), 0))

        heading("Stored points", "Bytes written an alert")
        for points, alerts in ((150, 100), (15_000, COMPACTION_CYCLE // scale)):
            location, numbers = new_location(), np.arange(20)
            cost(location, RUBIN, numbers, range((points - 1) % 500, points, 500))
            written = cost(location, RUBIN, numbers, range(points, points + alerts)).written
            row(f"{points:,}", f"{written:,.0f}")

        heading("Alert", "Disk, bytes", "Written, bytes")
        for name, pattern, first_visit in (("ZTF", ZTF, ZTF.window - 1), ("Rubin", RUBIN, 0)):
            first = range(first_visit, first_visit + 1)
            sizes = cost(new_location(), pattern, np.arange(100_000 // scale), first)
            row(f"{name}, an object's first", *(f"{size:,.0f}" for size in sizes))
            # Among many objects, no two alerts share a page. Visit 40 begins a new day.
            location, numbers = new_location(), np.arange(100_000 // scale)
            cost(location, pattern, numbers, range(39, 40))
            written = cost(location, pattern, numbers, range(40, 41)).written
            row(f"{name}, a later one in a large history", "", f"{written:,.0f}")
            location, numbers = new_location(), np.arange(5000 // scale)
            cost(location, pattern, numbers, first)
            sizes = cost(location, pattern, numbers, range(first.stop, first.stop + 100))
            row(f"{name}, each of its next 100", *(f"{size:,.0f}" for size in sizes))


if __name__ == "__main__":
    main()
