"""What a large catalogue of galaxies costs, in memory and in speed. Linux only.

uv run python -m benchmarks.galaxies DATA_FOLDER

It needs about 150 bytes of disk for each galaxy, which it frees at the end.
"""

from __future__ import annotations

import statistics
import tempfile
from pathlib import Path

import click
import numpy as np

from benchmarks import alerts
from benchmarks.catalogue import random_places, write_catalogue
from benchmarks.timing import command, duration, warm
from benchmarks.worker import local_kafka, worker_speed
from broker_module.compiled.cache import cache_folder
from broker_module.galaxies import chosen_galaxies
from broker_module.photometry import unknown_context

ROUNDS = 3


def time_enrich(data: Path, catalogue: Path) -> None:
    """On a few alerts, so that what counts is the catalogue's indexing and opening."""
    few = data / "ztf_alerts" / "sequence_ZTF21abiuvdk"
    enrich = ("enrich", few, "-o", catalogue.with_name("packets.avro"))
    small = catalogue.with_name("small.parquet")
    write_catalogue(small, 10)
    command(*enrich, "--galaxies", small)  # which compiles
    plain_seconds, plain_mb = command(*enrich)
    for use in ("The first use", "A later use"):
        seconds, mb = command(*enrich, "--galaxies", catalogue)
        print(f"{use} takes {duration(seconds - plain_seconds)} and {mb - plain_mb:.0f} MB more")


def time_matching(catalogue: Path) -> None:
    galaxies = chosen_galaxies(catalogue)
    assert galaxies
    ra, dec = random_places(np.random.default_rng(1), 200_000)
    context = unknown_context(len(ra))
    seconds = warm(galaxies.add_hosts, context, ra, dec) / len(ra)
    by_chance = np.isfinite(context["host_offset_arcsec"]).mean()
    print(f"A match takes {duration(seconds)}, and {by_chance:.2%} of random places get a host")


def time_worker(data: Path, catalogue: Path, count: int) -> None:
    messages = alerts.ztf_messages(data, count)
    with local_kafka() as kafka:
        rounds = [
            (worker_speed(kafka, messages), worker_speed(kafka, messages, galaxies=catalogue))
            for _ in range(ROUNDS)
        ]
    for name, speeds in zip(("without", "with"), zip(*rounds)):
        rate = statistics.median(speed.per_cpu_second for speed in speeds)
        mb = max(speed.peak_bytes for speed in speeds) / 1e6
        print(f"The worker {name} it: {rate:,.0f} ZTF alerts a CPU second, in {mb:.0f} MB")


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--galaxies", "count", default=20_000_000, show_default=True)
@click.option("--ztf", default=20_000, show_default=True, help="Alerts for the worker; 0 for none.")
def main(data: Path, count: int, ztf: int) -> None:
    indexes = cache_folder() / "galaxies"
    others = set(indexes.glob("*.index"))
    try:
        with tempfile.TemporaryDirectory() as folder:
            catalogue = Path(folder, "galaxies.parquet")
            write_catalogue(catalogue, count)
            time_enrich(data, catalogue)
            time_matching(catalogue)
            if ztf:
                time_worker(data, catalogue, ztf)
    finally:
        made = set(indexes.glob("*.index")) - others
        print(f"Its index has {sum(path.stat().st_size for path in made) / 1e6:,.0f} MB")
        for path in made:
            path.unlink()


if __name__ == "__main__":
    main()
