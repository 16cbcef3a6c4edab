"""Packets as Kafka keys and values, in the framing that their subscribers read."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from functools import lru_cache
from itertools import repeat
from typing import TYPE_CHECKING, Callable

import pyarrow as pa

from broker_module.alerts.plan import plan_for
from broker_module.alerts.privacy import without_others_rows
from broker_module.alerts.recognition import FULL_FIELD
from broker_module.avro.containers import container_block, container_header
from broker_module.avro.limits import CACHED_SCHEMAS
from broker_module.avro.splicing import without_field
from broker_module.avro.unframing import confluent_prefix
from broker_module.avro.writer import encode
from broker_module.errors import InputError
from broker_module.packets.schema import AVRO_SCHEMA, AVRO_TEXT

if TYPE_CHECKING:
    from broker_module.alerts.decoder import Decoded
    from broker_module.avro.schema import WriterSchema

FRAMINGS = ("container", "confluent", "fink")
_UNDOCUMENTED = json.loads(
    AVRO_TEXT, object_hook=lambda node: {key: node[key] for key in node if key != "doc"}
)


def object_keys(packets: pa.RecordBatch) -> list[bytes]:
    """Each packet's `survey:object_id`, which also decides its partition."""
    surveys, objects = (packets.column(name).to_pylist() for name in ("survey", "object_id"))
    return [f"{survey}:{name}".encode() for survey, name in zip(surveys, objects)]


class Framer:
    """Turns packets into messages.

    container: the value is an Avro container of one record, as ZTF sends.
    confluent: a schema id and the record. `register(subject, schema)` gives the id, as
    `avro.registry.Registry.register` does, for the subject `<topic>-value`.
    fink: the bare record, with its schema as the key. Partition these by `object_keys`.

    With `full`, the record is the original alert with the packet as its last field, `rainbow`.
    """

    def __init__(
        self,
        framing: str = "container",
        full: bool = False,
        register: Callable[[str, str], int] | None = None,
        topic: str = "rainbow",
    ) -> None:
        if framing not in FRAMINGS:
            raise InputError(f"unknown framing {framing!r}: choose from {', '.join(FRAMINGS)}")
        if framing == "confluent" and register is None:
            raise InputError("the confluent framing needs a schema registry")
        self.framing = framing
        self.full = full
        self._register = register
        self._topic = topic
        self._preamble = lru_cache(CACHED_SCHEMAS)(self._make_preamble)

    def frame(
        self, packets: pa.RecordBatch, decoded: Decoded | None = None
    ) -> tuple[list[bytes], list[bytes]]:
        """The keys and values. Full packets need the `decoded` alerts that `packets` answer."""
        records = encode(packets).records()
        if self.full:
            if decoded is None or len(decoded.originals) != len(records):
                raise ValueError("full packets need the original of each alert")
            preambles = [self._preamble(original.schema) for original in decoded.originals]
            # A record's encoding is its fields end to end, so ours simply follows the alert's.
            records = [b"".join(parts) for parts in zip(_alerts(packets, decoded), records)]
        else:
            preambles = [self._preamble(None)] * len(records)

        if self.framing == "fink":
            return preambles, list(map(bytes, records))
        if self.framing == "container":
            values = list(map(container_block, records, repeat(1), preambles))
        else:
            values = [start + record for start, record in zip(preambles, records)]
        return object_keys(packets), values

    def _make_preamble(self, original: WriterSchema | None) -> bytes:
        """What tells a reader the schema."""
        # A registry holds the schema once. Elsewhere it is in each message, so its docs stay out.
        ours = AVRO_SCHEMA if self.framing == "confluent" else _UNDOCUMENTED
        schema = _as_text(ours)
        subject = f"{self._topic}-value"
        if original is not None:
            schema = _as_text(_full_schema(original.text, ours))
            # Surveys and their versions are not compatible with each other, as one subject needs.
            digest = hashlib.sha256(schema.encode()).hexdigest()[:8]
            subject = f"{self._topic}-{plan_for(original).survey.name}-{digest}-value"
        if self.framing == "container":
            return container_header(schema)
        if self.framing == "confluent" and self._register:
            return confluent_prefix(self._register(subject, schema))
        return schema.encode()


def _alerts(packets: pa.RecordBatch, decoded: Decoded) -> Iterator[bytes | memoryview]:
    """The original of each packet, less any earlier packet and other programmes' private rows."""
    mixed = decoded.alerts.heads[decoded.alerts.heads["has_others_rows"]]
    programmes = dict(zip(mixed["alert_id"].tolist(), mixed["programme"].tolist()))
    for i, alert_id in enumerate(packets.column("alert_id").to_pylist()):
        schema = decoded.schema(i)
        record: bytes | memoryview = decoded.record(i)
        if alert_id in programmes:
            record = without_others_rows(schema, record, programmes[alert_id])
        yield without_field(schema, record, FULL_FIELD)


def _as_text(schema: dict) -> str:
    return json.dumps(schema, separators=(",", ":"))


def _full_schema(original: str, packet: dict) -> dict:
    """The alert's schema with our field, in place of any that an earlier pass added."""
    record = json.loads(original, object_hook=_without_doubtful_default)
    while "fields" not in record:  # Avro allows a type to be wrapped in another
        record = record["type"]
    theirs = [column for column in record["fields"] if column["name"] != FULL_FIELD]
    ours = {"name": FULL_FIELD, "type": packet, "doc": AVRO_SCHEMA["doc"]}
    return {**record, "fields": [*theirs, ours]}


def _without_doubtful_default(node: dict) -> dict:
    """ZTF's schemas before 4.02 have defaults of the wrong type, which registries refuse.

    A default never affects the bytes, so only those that are plainly right are kept.
    """
    kind = node.get("type")
    if isinstance(kind, list) and (kind[:1] != ["null"] or node.get("default") is not None):
        node.pop("default", None)
    return node
