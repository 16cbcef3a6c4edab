"""Packets and results as a line of JSON each."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import orjson
import pyarrow as pa
import pyarrow.json

from broker_module.packets.formats import Write
from broker_module.packets.reading import to_dicts
from broker_module.schema.arrow_types import TIME

_BLOCK_BYTES = 4 << 20
_LONGEST_LINE = 100_000_000


@contextmanager
def writer(file: IO[bytes], schema: pa.Schema) -> Iterator[Write]:
    yield lambda batch: file.writelines(json_lines(batch))


def json_lines(batch: pa.RecordBatch) -> Iterator[bytes]:
    """Each row as a line of JSON, an `alert_id` as an integer with every digit."""
    for row in to_dicts(batch):
        yield orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z)


def batches(path: Path, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    # Times are written with six decimals, and pandas makes numbers of ids that are all digits.
    types = {f.name: pa.timestamp("us", "UTC") if f.type == TIME else f.type for f in schema}
    if isinstance(_first_row(path).get("object_id"), int):
        types["object_id"] = pa.int64()
    parsing = pyarrow.json.ParseOptions(pa.schema(types), unexpected_field_behavior="ignore")
    with path.open("rb") as file:
        while lines := b"".join(file.readlines(_BLOCK_BYTES)):
            reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1)
            yield from pyarrow.json.read_json(pa.BufferReader(lines), reading, parsing).to_batches()


def column_names(path: Path) -> list[str]:
    return list(_first_row(path))


def _first_row(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        lines = filter(bytes.strip, iter(lambda: file.readline(_LONGEST_LINE), b""))
        row = json.loads(next(lines, b"{}"))
    if not isinstance(row, dict):
        raise ValueError("its first line is no record")
    return row
