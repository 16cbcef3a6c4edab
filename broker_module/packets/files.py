"""Files of packets, written and read a batch at a time: .parquet, .avro and .jsonl."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broker_module.alerts.batch import offsets_of
from broker_module.avro import containers
from broker_module.avro.writer import encode
from broker_module.compiled.arrow import as_numpy, lists
from broker_module.errors import InputError
from broker_module.output import naming_full_disk, replacing
from broker_module.packets.reading import (
    NOT_A_PACKET,
    read_container,
    read_container_columns,
    to_dicts,
)
from broker_module.packets.schema import ARROW_SCHEMA, AVRO_TEXT
from broker_module.schema.arrow_types import TIME

Write = Callable[[pa.RecordBatch], object]

_ROW_GROUP_BYTES = 32 << 20
_BLOCK_BYTES = 1 << 17
_READ_ROWS = 500
_REPEATED_TEXT = (
    "flags[]",
    "photometry.band[]",
    "photometry.kind[]",
    "band_peaks[].band",
    "class_peaks[].name",
    "outlook[].band",
)


@contextmanager
def packet_writer(path: str | Path) -> Iterator[Write]:
    """Yield a function that appends a batch. The file appears when the block ends without error."""
    path = Path(path)
    writer, _ = _format_of(path)
    with replacing(path) as partial, partial.open("wb") as file, writer(file) as write:
        yield naming_full_disk(path)(write)  # at once, as the caller may have other files open


def read_packets(path: str | Path) -> Iterator[pa.RecordBatch]:
    """The packets of a file, under today's `ARROW_SCHEMA`."""
    path = Path(path)
    _, reader = _format_of(path)
    with path.open("rb") as file:
        try:
            yield from reader(file)
        except Exception as error:  # fastavro's errors share no base
            reason = str(error) or "it is cut short"
            raise InputError(f"cannot read packets from {path}: {reason:.200}") from error


def holds_only_packets(path: Path) -> bool:
    """Whether a file starts with packets, and not with alerts, as even a full packet is."""
    try:
        if path.suffix.lower() != ".avro":
            next(read_packets(path), None)
            return True
        with path.open("rb") as file:
            return "alert" not in next(read_container(file), {})
    except Exception:  # missing, corrupt or another program's
        return False


def json_lines(packets: pa.RecordBatch) -> Iterator[bytes]:
    """Each row as a line of JSON, an `alert_id` as an integer with every digit."""
    import orjson

    for packet in to_dicts(packets):
        yield orjson.dumps(packet, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z)


@contextmanager
def _write_parquet(file: io.BufferedWriter) -> Iterator[Write]:
    import pyarrow.parquet as pq

    waiting: list[pa.RecordBatch] = []
    size = 0

    def write(packets: pa.RecordBatch) -> None:
        nonlocal size
        waiting.append(packets)
        # A batch costs memory for each of its columns even when it is nearly empty.
        size += packets.get_total_buffer_size() + 64_000
        if size >= _ROW_GROUP_BYTES:
            flush()

    def flush() -> None:
        nonlocal size
        table = pa.Table.from_batches(waiting, ARROW_SCHEMA)
        if len(table):
            writer.write_table(table)
        waiting.clear()
        size = 0

    # Dictionaries and statistics of the photometry's numbers would cost more than writing them.
    flat = [column for column in ARROW_SCHEMA if not pa.types.is_nested(column.type)]
    names = [column.name for column in flat if pa.types.is_string(column.type)]
    for path in _REPEATED_TEXT:  # new and old pyarrow have their own names for a list's items
        names += [path.replace("[]", f".list.{item}") for item in ("element", "item")]
    statistics = [column.name for column in flat]
    with pq.ParquetWriter(
        file,
        ARROW_SCHEMA,
        use_dictionary=names,
        write_statistics=statistics,
        data_page_version="1.0",  # pyarrow 9 cannot read booleans in the newer pages
    ) as writer:
        yield write
        flush()


@contextmanager
def _write_avro(file: io.BufferedWriter) -> Iterator[Write]:
    file.write(containers.container_header(AVRO_TEXT))

    def write(packets: pa.RecordBatch) -> None:
        data, offsets = encode(packets)
        # A block begins with each record that starts in a new stretch of _BLOCK_BYTES.
        firsts = np.flatnonzero(np.diff(offsets[:-1] // _BLOCK_BYTES, prepend=-1)).tolist()
        for first, stop in zip(firsts, [*firsts[1:], len(packets)]):
            file.write(
                containers.container_block(data[offsets[first] : offsets[stop]], stop - first)
            )

    yield write


@contextmanager
def _write_json_lines(file: io.BufferedWriter) -> Iterator[Write]:
    yield lambda packets: file.writelines(json_lines(packets))


def _read_parquet(file: io.BufferedReader) -> Iterator[pa.RecordBatch]:
    import pyarrow.parquet as pq

    parquet = pq.ParquetFile(file)
    if "matched_ids" not in parquet.schema_arrow.names:
        raise ValueError(NOT_A_PACKET)
    for batch in parquet.iter_batches(_READ_ROWS, use_threads=False):
        yield _conform(batch)


def _read_avro(file: io.BufferedReader) -> Iterator[pa.RecordBatch]:
    return map(_conform, read_container_columns(file))


def _read_json_lines(file: io.BufferedReader) -> Iterator[pa.RecordBatch]:
    import pyarrow.json

    written = {TIME: pa.timestamp("us", "UTC")}  # times have six decimals
    optional = pa.schema([(f.name, written.get(f.type, f.type)) for f in ARROW_SCHEMA])
    parsing = pyarrow.json.ParseOptions(optional, unexpected_field_behavior="ignore")
    while lines := b"".join(file.readlines(4 << 20)):
        if b'"matched_ids"' not in lines:
            raise ValueError(NOT_A_PACKET)
        reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1)
        table = pyarrow.json.read_json(pa.BufferReader(lines), reading, parsing)
        yield from map(_conform, table.to_batches())


def _conform(batch: pa.RecordBatch) -> pa.RecordBatch:
    columns = _fields(dict(zip(batch.schema.names, batch.columns)), ARROW_SCHEMA, len(batch))
    for column, values in zip(ARROW_SCHEMA, columns):
        if values.null_count and not column.nullable:
            raise ValueError(f"a packet has no `{column.name}`")
    return pa.RecordBatch.from_arrays(columns, schema=ARROW_SCHEMA)


def _fields(present: dict[str, pa.Array], fields: Iterable[pa.Field], size: int) -> list[pa.Array]:
    return [_as_type(present.get(field.name, pa.nulls(size)), field.type) for field in fields]


def _as_type(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """A column from an older release, or one that another program saved again, as today's type.

    Fields that it lacks are null at any depth, which the cast of older pyarrow cannot do.
    """
    if values.type == kind:
        return values
    if pa.types.is_null(values.type):
        return pa.nulls(len(values), kind)
    if not pa.types.is_nested(kind):
        return values.cast(kind)
    if pa.types.is_struct(kind):
        present = {field.name: part for field, part in zip(values.type, values.flatten())}
        parts = _fields(present, kind, len(values))
        return pa.StructArray.from_arrays(parts, fields=list(kind), mask=values.is_null())
    counts = np.nan_to_num(as_numpy(pc.list_value_length(values).cast(pa.float64())))
    items = _as_type(values.flatten(), kind.value_type)
    return lists(offsets_of(counts.astype(np.int64)), items, as_numpy(values.is_valid()))


_FORMATS: dict[str, tuple[Callable, Callable]] = {
    ".parquet": (_write_parquet, _read_parquet),
    ".avro": (_write_avro, _read_avro),
    ".jsonl": (_write_json_lines, _read_json_lines),
}


def _format_of(path: Path) -> tuple[Callable, Callable]:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"{path}: a file of packets ends in one of {', '.join(_FORMATS)}")
    return _FORMATS[path.suffix.lower()]
