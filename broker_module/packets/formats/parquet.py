"""Packets and results as Parquet."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from broker_module.packets.formats import Write

_ROW_GROUP_BYTES = 32 << 20
_BATCH_BYTES = 64_000  # what a batch's columns cost in memory even when they are nearly empty


@contextmanager
def writer(file: IO[bytes], schema: pa.Schema) -> Iterator[Write]:
    waiting: list[pa.RecordBatch] = []
    size = 0

    def write(batch: pa.RecordBatch) -> None:
        nonlocal size
        waiting.append(batch)
        size += batch.get_total_buffer_size() + _BATCH_BYTES
        if size >= _ROW_GROUP_BYTES:
            flush()

    def flush() -> None:
        nonlocal size
        table = pa.Table.from_batches(waiting, schema)
        if len(table):
            parquet.write_table(table)
        waiting.clear()
        size = 0

    # Dictionaries and statistics of the photometry's numbers would cost more than writing them.
    with pq.ParquetWriter(
        file,
        schema,
        use_dictionary=[path for field in schema for path in _texts(field.name, field.type)],
        write_statistics=[field.name for field in schema if not pa.types.is_nested(field.type)],
        data_page_version="1.0",  # pyarrow 9 cannot read booleans in the newer pages
    ) as parquet:
        yield write
        flush()


def _texts(path: str, kind: pa.DataType) -> Iterator[str]:
    """Parquet's path of each column of text in a field."""
    if pa.types.is_string(kind):
        yield path
    elif pa.types.is_struct(kind):
        for field in kind:
            yield from _texts(f"{path}.{field.name}", field.type)
    elif pa.types.is_list(kind):
        for item in ("element", "item"):  # as new and old pyarrow call them
            yield from _texts(f"{path}.list.{item}", kind.value_type)


def batches(path: Path, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    from broker_module.tables.formats.parquet import parquet_batches  # which writers do not need

    with path.open("rb") as file:
        yield from parquet_batches(file)


def column_names(path: Path) -> list[str]:
    with path.open("rb") as file:
        return pq.read_schema(file).names
