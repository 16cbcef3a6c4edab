"""A made-up catalogue of galaxies, in which the timed sources look for their hosts."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from broker_module.output import replacing

BLOCK = 1_000_000


def random_places(random: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    return random.uniform(0, 360, count), np.degrees(np.arcsin(random.uniform(-1, 1, count)))


def usual_catalogue() -> Path:
    """A million galaxies. The file is kept, so that it is indexed only once."""
    path = Path(__file__).parents[1] / "build" / "million_galaxies.parquet"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        with replacing(path) as unfinished:
            write_catalogue(unfinished, BLOCK)
    return path


def write_catalogue(path: Path, count: int) -> None:
    """Named galaxies all over the sky, with redshifts around 0.15, as those of GLADE+ are."""
    random = np.random.default_rng(0)

    def block(start: int) -> pa.Table:
        size = min(BLOCK, count - start)
        ra, dec = random_places(random, size)
        numbers = pa.array(np.arange(start, start + size)).cast(pa.string())
        names = pc.binary_join_element_wise("Galaxy", numbers, " ")
        redshift = random.gamma(4, 0.04, size)
        return pa.table({"name": names, "ra": ra, "dec": dec, "redshift": redshift})

    with pq.ParquetWriter(path, block(count - 1).schema, use_dictionary=False) as file:
        for start in range(0, count, BLOCK):
            file.write_table(block(start))
