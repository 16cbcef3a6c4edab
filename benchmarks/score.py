"""`score` on 100,000 packets, and on a million. Linux only.

uv run python -m benchmarks.score DATA
"""

import tempfile
from pathlib import Path

import click
import numpy as np
import pyarrow as pa

from benchmarks.timing import command, duration, heading, row
from broker_module.compiled.arrow import lists, numbers, strings
from broker_module.packets.files import packet_writer
from broker_module.training.datasets import load
from validation.as_packets import packets_of

N_SUPERNOVAE = 200
COPY = 5000  # packets


def patterns(data):
    """Every packet of some real supernovae. Each has later photometry, the worst case."""
    sample = load(data, "ztf_supernovae")
    sample = sample.select(np.flatnonzero(sample.objects["split"] == "test")[:N_SUPERNOVAE])
    return pa.Table.from_batches(packets_of(sample)).slice(0, COPY).combine_chunks().to_batches()[0]


def renamed(packets, copy):
    """The same packets, as of other sources."""
    coded = packets.column("object_id").dictionary_encode()
    names = [f"{name}_{copy}" for name in coded.dictionary.to_pylist()]
    ids = strings([f"ztf:{name}" for name in names]).take(coded.indices)
    columns = {
        **dict(zip(packets.schema.names, packets.columns)),
        "object_id": strings(names).take(coded.indices),
        "matched_ids": lists(np.arange(len(packets) + 1), ids),
        "alert_id": numbers(copy * len(packets) + np.arange(len(packets))),
    }
    return pa.RecordBatch.from_arrays(list(columns.values()), schema=packets.schema)


def write_files(packets, folder, size):
    """Ten files, each of `size` packets."""
    n_copies = size // len(packets)
    paths = [folder / f"{number}.parquet" for number in range(10)]
    for number, path in enumerate(paths):
        with packet_writer(path) as write:
            for copy in range(n_copies):
                write(renamed(packets, number * n_copies + copy))
    return paths


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--size", default=100_000, type=click.IntRange(COPY), help="Of the smaller run.")
def main(data, size):
    heading("`score`", "Time", "Memory")
    with tempfile.TemporaryDirectory() as folder:
        paths = write_files(patterns(data), Path(folder), size)
        for files in (paths[:1], paths):
            seconds, megabytes = command("score", *files)
            row(f"{len(files) * size:,} packets", duration(seconds), f"{megabytes:.0f} MB")


if __name__ == "__main__":
    main()
