"""From a Kafka message to its records and their schema, in any of the three framings.

container: the value is an Avro container file, with the schema in its header.
keyed: the key is the schema and the value one bare record, as Fink sends.
confluent: the value is a zero byte, the schema's id in a registry, and one record.
"""

from __future__ import annotations

import io
from functools import lru_cache
from typing import Callable

from broker_module.avro import containers
from broker_module.avro.containers import Block, Header
from broker_module.avro.limits import CACHED_SCHEMAS, MAX_MESSAGE_BYTES, MIB, BadMessageError
from broker_module.avro.schema import writer_schema

CONFLUENT_MAGIC = b"\x00"
CONFLUENT_PREFIX = 5  # the magic byte and a schema id


def confluent_prefix(schema_id: int) -> bytes:
    """What goes before a record in Confluent's framing."""
    return CONFLUENT_MAGIC + schema_id.to_bytes(4, "big")


def confluent_id(message: bytes) -> int:
    """The schema id of a message in Confluent's framing."""
    return int.from_bytes(message[1:CONFLUENT_PREFIX], "big")


class Unframer:
    """Remembers the schemas that it met last. `find` gives the schema that has a Confluent id."""

    def __init__(self, find: Callable[[int], bytes]) -> None:
        self.schema_of = lru_cache(CACHED_SCHEMAS)(writer_schema)
        self._by_id = lru_cache(CACHED_SCHEMAS)(lambda number: self.schema_of(find(number)))
        self._headers: list[Header] = []  # and keys that are schemas; the latest used first

    def unframe(self, value: bytes | None, key: bytes | None = None) -> Block:
        """The message's records, or `BadMessageError`. A key that is no schema is ignored."""
        if not value:
            raise BadMessageError("the message is empty")
        if len(value) > MAX_MESSAGE_BYTES:
            raise BadMessageError(
                f"the message is over the limit of {MAX_MESSAGE_BYTES // MIB} MiB"
            )
        if value.startswith(containers.CONTAINER_MAGIC):
            header = self.header(value)
            return containers.lone_record(value, header) or containers.container_records(
                value, header
            )
        if key and key.startswith(b"{") and b'"fields"' in key:
            known = self._recall(key) or self._keep(Header(key, self.schema_of(key), "null"))
            return Block(known.schema, value, 0, len(value), 1)
        if not value.startswith(CONFLUENT_MAGIC):
            raise BadMessageError(
                "neither an Avro container nor a Confluent-framed message, and no schema is its key"
            )
        if len(value) <= CONFLUENT_PREFIX:
            raise BadMessageError(containers.CUT_SHORT)
        return Block(self._by_id(confluent_id(value)), value, CONFLUENT_PREFIX, len(value), 1)

    def header(self, container: bytes) -> Header:
        """The header that a container begins with."""
        if known := self._recall(container):
            return known
        stream = io.BytesIO(container)
        schema, codec = containers.read_metadata(stream)
        return self._keep(Header(container[: stream.tell()], self.schema_of(schema), codec))

    def _recall(self, data: bytes) -> Header | None:
        # Comparing 25 kB with a few known headers is far quicker than hashing it.
        for age, header in enumerate(self._headers):
            if data.startswith(header.raw):
                if age:
                    self._headers.insert(0, self._headers.pop(age))
                return header
        return None

    def _keep(self, header: Header) -> Header:
        if len(header.raw) <= 2 * MIB:
            self._headers = [header, *self._headers[: CACHED_SCHEMAS - 1]]
        return header
