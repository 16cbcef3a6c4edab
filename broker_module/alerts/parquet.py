"""Alerts from a nested Parquet file, a few at a time, reading only the columns that matter."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from broker_module.alerts.columns import leaves, needed, raw_from_arrow, recognise
from broker_module.alerts.conversion import Raw, Survey
from broker_module.alerts.limits import MAX_MESSAGE_ROWS, OVER_MAX_ROWS
from broker_module.avro.limits import MAX_DECOMPRESSED_BYTES, MAX_EXPANSION, MAX_RECORDS, MIB
from broker_module.errors import InputError

_ALERTS_AT_ONCE = 256


def read_parquet(stream: IO[bytes]) -> Iterator[tuple[Survey, Raw]]:
    """Raises `InputError` if the file is corrupt or past a limit, or `ForeignError`."""
    try:
        file = pq.ParquetFile(stream)
        survey = recognise(file.schema_arrow)
        columns = list(leaves(file.schema_arrow))
        for path, kind in columns:
            if path in survey.ids and pa.types.is_floating(kind):
                raise InputError(f"{path} was saved as floating point, which has rounded the ids")
        paths = needed(survey, file.schema_arrow)
        wanted = [i for i, (path, _) in enumerate(columns) if path in paths]
        _refuse_bomb(file.metadata, wanted, [path.partition(".")[0] for path, _ in columns])
        names = [file.schema.column(i).path for i in wanted]
        # Text stays a dictionary: written out, a long one that is often repeated would fill memory.
        texts = [name for i, name in zip(wanted, names) if "{}" not in columns[i][0]]
        file = pq.ParquetFile(
            stream, metadata=file.metadata, read_dictionary=texts, buffer_size=MIB, pre_buffer=False
        )
        for number in range(file.num_row_groups):
            group = file.metadata.row_group(number)
            rows = max(group.column(i).num_values for i in wanted) // max(group.num_rows, 1)
            if rows > MAX_MESSAGE_ROWS:  # below that, such alerts are rejected one by one
                raise InputError(OVER_MAX_ROWS)
            size = min(_ALERTS_AT_ONCE, MAX_MESSAGE_ROWS // max(rows, 1))
            for batch in file.iter_batches(size, [number], names, use_threads=False):
                yield survey, raw_from_arrow(survey, batch, paths)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"the Parquet file is corrupt: {error}") from error


def _refuse_bomb(metadata: pq.FileMetaData, wanted: list[int], fields: list[str]) -> None:
    """Parquet can store millions of equal values in a few bytes. Real alerts are not like that."""
    stored: Counter[str] = Counter()  # bytes, by top-level field
    values: Counter[int] = Counter()  # by column
    inflated = 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for i, field in enumerate(fields):
            stored[field] += group.column(i).total_compressed_size
        for i in wanted:
            values[i] += group.column(i).num_values
            inflated += group.column(i).total_uncompressed_size
    size = sum(stored.values())
    if metadata.num_rows > max(MAX_RECORDS, size):
        raise InputError(
            f"its {metadata.num_rows:,} alerts are over the limit of one for each byte"
        )
    for i, count in values.items():
        if count > max(MAX_MESSAGE_ROWS, metadata.num_rows, MAX_EXPANSION * stored[fields[i]]):
            raise InputError(
                f"its {count:,} photometry rows are over the limit of {MAX_EXPANSION} for each byte"
            )
    if inflated > max(MAX_DECOMPRESSED_BYTES, MAX_EXPANSION * size):
        raise InputError(f"it decompresses to over the limit of {MAX_EXPANSION} times its size")
