"""Messages in any of our framings back to packets, and packets between dicts and Arrow."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from typing import IO, Any

import numpy as np
import pyarrow as pa

from broker_module.alerts.recognition import FULL_FIELD
from broker_module.avro import containers
from broker_module.avro.columns import ColumnReader
from broker_module.avro.containers import Block
from broker_module.avro.limits import CACHED_SCHEMAS, BadMessageError
from broker_module.avro.registry import Registry
from broker_module.avro.schema import WriterSchema, writer_schema
from broker_module.avro.unframing import Unframer
from broker_module.compiled.arrow import as_numpy, list_offsets, numbers
from broker_module.errors import InputError, RainbowError
from broker_module.packets.conforming import with_every_field
from broker_module.packets.schema import ARROW_SCHEMA, NAMESPACE, NOT_A_PACKET
from broker_module.schema.arrow_types import TIME

Packet = dict[str, Any]
DICT_ROWS = 100  # packets held as Python objects at once
_COLUMN_BYTES = 4 << 20  # of Avro, turned into columns at once
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


class PacketReader:
    """Reads messages of any framing. Confluent's needs the URL of its schema `registry`."""

    def __init__(self, registry: str | None = None) -> None:
        self._registry = Registry(registry) if registry else None
        self._unframer = Unframer(self._fetch)
        self._column_reader = lru_cache(CACHED_SCHEMAS)(_column_reader)

    def read(self, key: bytes | None, value: bytes | None) -> Packet:
        """The packet; a full one has the original alert under `alert`.

        A corrupt or foreign message raises `BadMessageError`. Other errors are not its fault.
        """
        try:
            [packet] = _read_block(self._unframer.unframe(value, key))
        except RainbowError:
            raise
        except Exception as error:  # fastavro's errors share no base
            raise BadMessageError(f"the packet is corrupt: {error!r:.120}") from None
        return packet

    def read_columns(self, messages: Sequence[tuple[bytes | None, bytes | None]]) -> pa.RecordBatch:
        """The packets of some keys and values as Arrow, many times faster, but without alerts.

        It raises as `read` does, if any one of them is at fault.
        """
        try:
            blocks = [self._unframer.unframe(value, key) for key, value in messages]
            if any(block.size != 1 for block in blocks):
                raise BadMessageError("a message must hold one packet")
            places: dict[WriterSchema, list[int]] = {}
            for place, block in enumerate(blocks):
                places.setdefault(block.schema, []).append(place)
            batches = [
                self._column_reader(schema).read([blocks[place] for place in own])
                for schema, own in places.items()
            ]
        except RainbowError:
            raise
        except Exception as error:  # from a foreign schema, or text that is not UTF-8
            raise BadMessageError(f"a packet is corrupt: {error!r:.120}") from None
        order = numbers(np.concatenate(list(places.values())).argsort())
        [batch] = pa.Table.from_batches(batches).take(order).combine_chunks().to_batches()
        return batch

    def _fetch(self, schema_id: int) -> bytes:
        if self._registry is None:
            raise InputError("these messages have Confluent's framing: name their schema registry")
        return self._registry.schema(schema_id)


def read_container(stream: IO[bytes]) -> Iterator[Packet]:
    """The packets of an Avro container. Unlike older fastavro, it notices one that is cut short."""
    for block in _blocks(stream):
        yield from _read_block(block)


def read_container_columns(stream: IO[bytes]) -> Iterator[pa.RecordBatch]:
    """The same packets as Arrow, many times faster, but without the alerts of full packets."""
    reader = None
    waiting = []
    size = 0
    for block in _blocks(stream):
        reader = reader or _column_reader(block.schema)
        waiting.append(block)
        if (size := size + block.stop) >= _COLUMN_BYTES:
            yield reader.read(waiting)
            waiting = []
            size = 0
    if reader and waiting:
        yield reader.read(waiting)


def _column_reader(written: WriterSchema) -> ColumnReader:
    _parse(written)  # which refuses any other than a packet's
    prefix = f"{FULL_FIELD}." if FULL_FIELD in written.root.names else ""
    return ColumnReader(written, ARROW_SCHEMA, prefix)


def _blocks(stream: IO[bytes]) -> Iterator[Block]:
    text, codec = containers.read_metadata(stream)
    schema = writer_schema(text)
    _parse(schema)  # which refuses any other than a packet's
    for count, stored in containers.read_blocks(stream):
        data = containers.decompress(stored, codec)
        yield Block(schema, data, 0, len(data), count)


@lru_cache(CACHED_SCHEMAS)
def _parse(written: WriterSchema) -> Any:
    """The schema of plain or full packets; any other is refused before a byte is read under it."""
    import fastavro

    schema = json.loads(written.text)
    last = schema["fields"][-1]
    ours = last["type"] if last["name"] == FULL_FIELD else schema
    if f"{NAMESPACE}.Packet" not in (ours["name"], f"{ours.get('namespace')}.{ours['name']}"):
        raise BadMessageError(NOT_A_PACKET)
    return fastavro.parse_schema(schema)


def _read_block(block: Block) -> Iterator[Packet]:
    import fastavro

    schema = _parse(block.schema)
    stream = io.BytesIO(block.data)
    stream.seek(block.start)
    for _ in range(block.size):
        record: Any = fastavro.schemaless_reader(stream, schema, None)
        packet = {**record.pop(FULL_FIELD), "alert": record} if FULL_FIELD in record else record
        yield with_every_field(packet)
    if stream.tell() != block.stop:
        raise BadMessageError("the packet is corrupt: bytes are left over")


def to_batch(packets: Sequence[Packet]) -> pa.RecordBatch:
    """Packets as Arrow. Fields that their release lacked are null; those it added are left out."""
    return pa.RecordBatch.from_pylist(packets, schema=ARROW_SCHEMA)


def to_dicts(batch: pa.RecordBatch) -> Iterator[Packet]:
    """As `batch.to_pylist()`, but a column at a time, which is far quicker for the photometry."""
    for start in range(0, len(batch), DICT_ROWS):
        yield from _records(batch.schema.names, batch.slice(start, DICT_ROWS).columns)


def _records(names: list[str], columns: list[pa.Array]) -> list[dict[str, Any]]:
    blank = dict.fromkeys(names)
    records = [blank.copy() for _ in range(len(columns[0]))]
    for name, column in zip(names, columns):  # twice as fast as making each dict from its pairs
        for record, value in zip(records, _values(column)):
            record[name] = value
    return records


def _values(column: pa.Array) -> list[Any]:
    kind = column.type
    if pa.types.is_list(kind):
        ends = np.cumsum(np.diff(list_offsets(column)) * as_numpy(column.is_valid())).tolist()
        items = _values(column.flatten())
        rows = [items[start:stop] for start, stop in zip([0, *ends], ends)]
        if column.null_count:
            return [row if valid else None for row, valid in zip(rows, as_numpy(column.is_valid()))]
        return rows
    if column.null_count == 0:
        if pa.types.is_struct(kind):
            return _records([child.name for child in kind], column.flatten())
        if pa.types.is_string(kind):
            coded = column.dictionary_encode()
            return np.array(coded.dictionary.to_pylist(), object)[as_numpy(coded.indices)].tolist()
        if kind in (pa.float64(), pa.int64(), pa.int32(), pa.bool_()):
            return as_numpy(column).tolist()
    if kind == pa.float64():
        return [None if value != value else value for value in as_numpy(column).tolist()]
    if kind == TIME:  # Arrow's own conversion would import pandas
        milliseconds = _values(column.view(pa.int64()))
        return [ms if ms is None else _EPOCH + timedelta(milliseconds=ms) for ms in milliseconds]
    return column.to_pylist()
