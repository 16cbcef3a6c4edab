"""Parquet files, a bounded block at a time, with the units and header keys that they declare."""

from __future__ import annotations

import io
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import pyarrow as pa

from broker_module.tables.formats import memory
from broker_module.tables.formats.astropy_tables import Described, astropy_rows, describe
from broker_module.tables.rows import BLOCK_ROWS, Rows

BLOCK_CURVES = 500  # rows, if they hold lists: a few may be far longer than the average
_BLOCK_VALUES = 1_000_000
_BUFFER_BYTES = 1 << 16  # for each column


def parquet_batches(file: IO[bytes]) -> Iterator[pa.RecordBatch]:
    """The file's rows, in memory that depends neither on its size nor on its row groups."""
    import pyarrow.parquet as pq

    # Without a buffer Arrow reads a whole row group at once, and with `pre_buffer` the whole file.
    parquet = pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
    size = BLOCK_CURVES if any(map(pa.types.is_nested, parquet.schema_arrow.types)) else BLOCK_ROWS
    for group in map(parquet.metadata.row_group, range(parquet.num_row_groups)):
        n_values = sum(group.column(number).num_values for number in range(group.num_columns))
        if n_values:
            size = min(size, max(_BLOCK_VALUES * group.num_rows // n_values, 1))
    yield from parquet.iter_batches(size, use_threads=False)


def parquet_rows(path: Path) -> Iterator[Rows]:
    import pyarrow.parquet as pq

    with path.open("rb") as file:
        schema = pq.read_schema(file)
        header = memory.header_of(schema.metadata)
        described = Described(memory.field_units(schema), header, "", needs_astropy=False)
        if yaml := (schema.metadata or {}).get(b"table_meta_yaml"):
            described = describe(yaml.decode().splitlines())
        done = 0
        for batch in parquet_batches(file):
            table = pa.Table.from_batches([batch])
            if described.needs_astropy:  # which reads only whole files, so make one of the block
                block = io.BytesIO()
                pq.write_table(table.replace_schema_metadata(schema.metadata), block)
                yield from astropy_rows(block, "parquet", done)
            else:
                yield Rows.of(table, described.units, done, header=described.header)
            done += len(batch)
