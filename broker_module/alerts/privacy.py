"""What may be passed on of ZTF's messages, whose rows can belong to a private programme.

A `programid` counts wherever it stands, since brokers add histories of their own.
"""

from __future__ import annotations

import io
import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from broker_module.alerts.batch import PUBLIC
from broker_module.alerts.recognition import ForeignError, recognise
from broker_module.alerts.ztf import ZTF, programme_of
from broker_module.avro import containers
from broker_module.avro.limits import CACHED_SCHEMAS, MAX_RECORDS, BadMessageError
from broker_module.avro.schema import Node, WriterSchema, writer_schema
from broker_module.avro.unframing import CONFLUENT_MAGIC, confluent_id

_PROGRAMID = "programid"
# What gives ZTF's data away with no schema: an object's name, a row's image, a cutout's file,
# a private row in JSON, and a container in base64.
_SIGNS = re.compile(rb"ZTF(\d\d|[a-z]{4})|ztf_\d{14}|candid\d{15}|programid\W{1,5}[2-9]|T2JqA")
_TEXT = bytes(range(32, 127)) + b"\t\n\r"
_FEW_BYTES = 24  # of unknown meaning: too few for a row of photometry
_SCHEMA_IDS = range(1, 2**24)  # of real registries; one of Fink's bare records reads as a larger
_MOST_VALUES = 1_000_000  # that are read to judge one message
_WIDTHS = {"null": 0, "boolean": 1, "float": 4, "double": 8}

_schema_of = lru_cache(CACHED_SCHEMAS)(writer_schema)


def without_others_rows(schema: WriterSchema, record: bytes | memoryview, programme: int) -> bytes:
    """The record with only the public rows and those of `programme`. Few alerts need this."""
    import fastavro

    def is_visible(item: Any) -> bool:
        programid = item.get(_PROGRAMID) if isinstance(item, dict) else None
        return programme_of(int(programid or 0)) in (PUBLIC, programme)

    def visible_part(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: visible_part(part) for name, part in value.items()}
        if isinstance(value, list):
            return [visible_part(item) for item in value if is_visible(item)]
        return value

    parsed = _parse(schema)
    alert = visible_part(fastavro.schemaless_reader(io.BytesIO(record), parsed, None))
    for field in alert["candidate"]:  # Fink's copies of the history's columns, such as `cjd`
        if isinstance(alert.get(f"c{field}"), list):
            alert[f"c{field}"] = []
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, parsed, alert)
    return stream.getvalue()


@lru_cache(CACHED_SCHEMAS)
def _parse(schema: WriterSchema) -> Any:
    """Without defaults, some of which fastavro refuses, or logical types, which it would round."""
    import fastavro

    def bare(node: dict[str, Any]) -> dict[str, Any]:
        return {key: node[key] for key in node if key not in ("default", "logicalType")}

    return fastavro.parse_schema(json.loads(schema.text, object_hook=bare))


def is_surely_public(value: bytes | None, key: bytes | None = None) -> bool:
    """Whether a message, however damaged, can be seen to hold nothing private.

    It is false for one that has a private row, and for one with bytes that could hide such a row.
    """
    value = value or b""
    key = key or b""
    if _SIGNS.search(key):
        return False
    try:
        if value.startswith(containers.CONTAINER_MAGIC):
            return _is_public_container(value)
        if key.startswith(b"{"):
            return _are_public(_schema_of(key), value, count=1, is_cut=False)
    except BadMessageError:
        pass  # with no schema, only the look of the bytes is left
    if value.startswith(CONFLUENT_MAGIC) and confluent_id(value) in _SCHEMA_IDS:
        return not _SIGNS.search(value)  # as Rubin's are; this framing compresses nothing
    return not _SIGNS.search(value) and len(value.translate(None, _TEXT)) <= _FEW_BYTES


def _is_public_container(message: bytes) -> bool:
    stream = io.BytesIO(message)
    text, codec = containers.read_metadata(stream)
    schema = _schema_of(text)
    sync = stream.read(containers.SYNC_SIZE)
    start = stream.tell()
    if _is_of_public_survey(schema):
        return message.find(containers.CONTAINER_MAGIC, start) < 0  # with no other joined to it
    blocks = _Reader(message, start)
    vouched = None  # where the last block that was found public ends
    with suppress(BadMessageError, EOFError):
        for _ in range(MAX_RECORDS):
            count = blocks.long()
            size = blocks.length()
            stop = blocks.at + size
            is_whole = message.startswith(sync, stop)
            is_cut = stop > len(message)
            if (vouched and not is_whole) or (is_cut and codec != "null"):
                break
            records = containers.decompress(message[blocks.at : stop], codec)
            if not _are_public(schema, records, count, is_cut):
                return False
            vouched = stop
            blocks.at = stop + len(sync)
    if vouched is None:
        return len(message) <= start + _FEW_BYTES and not _SIGNS.search(message, start)
    # What follows could only be further alerts, which have names unless they are compressed.
    rest = message[vouched:]
    could_hide = containers.CONTAINER_MAGIC in rest or (codec != "null" and len(rest) > len(sync))
    return not could_hide and not _SIGNS.search(rest)


@lru_cache(CACHED_SCHEMAS)
def _has_programmes(schema: WriterSchema) -> bool:
    return any(_PROGRAMID in path for path, _ in schema.root.leaves())


@lru_cache(CACHED_SCHEMAS)
def _is_of_public_survey(schema: WriterSchema) -> bool:
    try:
        survey = recognise(dict(schema.root.leaves()).keys())
    except ForeignError:
        return False
    return survey.name != ZTF.name and not _has_programmes(schema)


def _are_public(schema: WriterSchema, records: bytes, count: int, is_cut: bool) -> bool:
    """Whether these records are. `is_cut` says that their container was cut short among them."""
    if not _has_programmes(schema):
        return _is_of_public_survey(schema) or not _SIGNS.search(records)
    reader = _Reader(records)
    try:
        for _ in range(count):
            reader.is_marked = False
            reader.read(schema.root)
    except BadMessageError:
        return False
    except EOFError:
        # Damage can read as the end of the data too, and pass over any row on the way there.
        return not records or (is_cut and reader.is_marked and not reader.open_rows)
    return reader.at == len(records)


class _Reader:
    """Reads Avro as far as it goes, which the decoder does not: that takes a record or leaves it.

    It raises `EOFError` at the end of the data, and `BadMessageError` at a private row or damage.
    """

    def __init__(self, data: bytes, at: int = 0) -> None:
        self.at = at
        self.is_marked = False  # whether a public `programid` has been read
        self.open_rows = 0  # those that have begun, but have not yet said whose they are
        self._data = data
        self._values_left = min(_MOST_VALUES, 10 * len(data) + 10_000)

    def read(self, node: Node, is_programid: bool = False) -> None:
        self._values_left -= 1
        if self._values_left < 0:
            raise BadMessageError("too many values")
        if node.kind == "record":
            self.open_rows += _PROGRAMID in node.names
            for name, part in zip(node.names, node.parts):
                self.read(part, name.endswith(_PROGRAMID))
                if name == _PROGRAMID:
                    self.is_marked = True
                    self.open_rows -= 1
        elif node.kind == "union":
            branch = self.length()
            if branch >= len(node.parts):
                raise BadMessageError("no such branch")
            self.read(node.parts[branch], is_programid)
        elif node.kind in ("array", "map"):
            self._read_items(node, is_programid)
        elif is_programid and node.kind != "null":
            programid = self.length() if node.kind in ("int", "long") else None
            if programid is None or programme_of(min(programid, 255)) != PUBLIC:
                raise BadMessageError("not public")
        elif node.kind in ("int", "long", "enum"):
            self.long()
        elif node.kind in ("string", "bytes"):
            self._skip(self.length())
        else:
            self._skip(_WIDTHS.get(node.kind, node.size))

    def long(self) -> int:
        bits = 0
        for shift in range(0, 64, 7):
            self._skip(1)
            byte = self._data[self.at - 1]
            bits |= (byte & 0x7F) << shift
            if byte < 0x80:
                return (bits >> 1) ^ -(bits & 1)
        raise BadMessageError("the number does not end")

    def length(self) -> int:
        if (length := self.long()) < 0:
            raise BadMessageError("a negative length")
        return length

    def _read_items(self, node: Node, is_programid: bool) -> None:
        while count := self.long():
            if count < 0:
                self.long()  # their size in bytes
            for _ in range(abs(count)):
                key = b""
                if node.kind == "map":
                    size = self.length()
                    self._skip(size)
                    key = self._data[self.at - size : self.at]
                self.read(node.parts[0], is_programid or key == _PROGRAMID.encode())

    def _skip(self, size: int) -> None:
        if self.at + size > len(self._data):
            raise EOFError
        self.at += size
