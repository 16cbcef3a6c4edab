"""A packet's fields as an Arrow schema and as an Avro one."""

from __future__ import annotations

import json
from functools import lru_cache
from typing import Any

import pyarrow as pa

from broker_module.schema.arrow_types import FIELDS, TIME, arrow_fields, field
from broker_module.schema.fields import PacketFields

NAMESPACE = "rainbow_broker"
NOT_A_PACKET = "this is not a packet; `enrich` and `run` make packets from alerts"
ARROW_SCHEMA = pa.schema(arrow_fields(PacketFields))
PHOTOMETRY = ARROW_SCHEMA.field("photometry").type

_AVRO_TYPES: dict[pa.DataType, Any] = {
    pa.bool_(): "boolean",
    pa.int32(): "int",
    pa.int64(): "long",
    pa.float64(): "double",
    pa.string(): "string",
    TIME: {"type": "long", "logicalType": "timestamp-millis"},
}


def avro_type(kind: pa.DataType, name: str) -> Any:
    """The Avro form of an Arrow type, with records named after `name`. Items are never null."""
    if pa.types.is_list(kind):
        return {"type": "array", "items": avro_type(kind.value_type, name)}
    if pa.types.is_struct(kind):
        record_name = name.title().replace("_", "")
        return {"type": "record", "name": record_name, "fields": list(map(_avro_field, kind))}
    return _AVRO_TYPES[kind]


def _avro_field(column: pa.Field) -> dict[str, Any]:
    kind = avro_type(column.type, column.name)
    typed = {"type": ["null", kind], "default": None} if column.nullable else {"type": kind}
    return {"name": column.name, **typed, "doc": column.metadata[b"doc"].decode()}


AVRO_SCHEMA = {
    "type": "record",
    "name": "Packet",
    "namespace": NAMESPACE,
    "doc": "The Rainbow fit and peak forecast for one alert",
    "fields": list(map(_avro_field, ARROW_SCHEMA)),
}
AVRO_TEXT = json.dumps(AVRO_SCHEMA, separators=(",", ":"))


@lru_cache
def result_schema(id_type: pa.DataType) -> pa.Schema:
    """The columns of `fit_table`'s results, and of the files that `fit` writes."""
    return pa.schema(
        [
            field("object_id", id_type, "The object, as given"),
            field("ra", pa.float64(), "Right ascension, degrees, ICRS"),
            field("dec", pa.float64(), "Declination, degrees, ICRS"),
            field("mjd", pa.float64(), "The last exposure, MJD"),
            field("band", pa.string(), "Band of the latest detection, which mag is of"),
            field("last_detection_mjd", pa.float64(), "The date of that detection, MJD"),
            *FIELDS,
        ]
    )
