"""The fields of a packet, for Arrow and for Avro.

Subscribers hold older copies of this schema. Add only nullable fields, and change or remove none.
"""

from __future__ import annotations

import json
from typing import Any

import pyarrow as pa

from broker_module.alerts.batch import SURVEYS
from broker_module.fitting.fields import FIELDS, field
from broker_module.photometry import KINDS

NAMESPACE = "rainbow_broker"
TIME = pa.timestamp("ms", "UTC")

_DOUBLE, _TEXT = pa.float64(), pa.string()

PHOTOMETRY = pa.struct(
    [
        field("mjd", pa.list_(_DOUBLE), "Middle of each exposure, MJD (TAI), ascending", False),
        field("band", pa.list_(_TEXT), "Its band", False),
        field("flux", pa.list_(_DOUBLE), "Difference flux, or the 5-sigma limit, nJy", False),
        field("flux_err", pa.list_(_DOUBLE), "1-sigma error, or a fifth of the limit, nJy", False),
        field("kind", pa.list_(_TEXT), f"One of {', '.join(KINDS)}", False),
        field("detected", pa.list_(pa.bool_()), "Whether the survey called it a detection", False),
    ]
)

ARROW_SCHEMA = pa.schema(
    [
        field("alert_id", pa.int64(), "ZTF's candid or Rubin's diaSourceId; never a float", False),
        field("survey", _TEXT, f"One of {', '.join(SURVEYS)}", False),
        field("object_id", _TEXT, "The survey's name for the object", False),
        field("ra", _DOUBLE, "Right ascension of the alert, degrees, ICRS", False),
        field("dec", _DOUBLE, "Declination of the alert, degrees, ICRS", False),
        field("mjd", _DOUBLE, "Middle of the alert's exposure, MJD (TAI, as every MJD)", False),
        field("band", _TEXT, "Band of that exposure, such as ztf_g; null if unknown"),
        field(
            "matched_ids",
            pa.list_(_TEXT),
            "Every survey:object_id whose photometry was joined, this one included, sorted",
            False,
        ),
        *FIELDS,
        field("real_bogus", _DOUBLE, "0 (bogus) to 1. ZTF's drb, else rb; Rubin's reliability"),
        field("star_score", _DOUBLE, "0 (galaxy) to 1, for the nearest catalogued source"),
        field("nearest_source_arcsec", _DOUBLE, "Distance to that source, arcsec"),
        field("reference_mag", _DOUBLE, "Nearest source in the reference image, AB mag"),
        field("ebv", _DOUBLE, "Milky Way E(B-V), mag; null without a dust map"),
        field("n_bad_rows", pa.int32(), "Number of the alert's rows that were unusable", False),
        field("software_version", _TEXT, "The release of rainbow-broker that made it", False),
        field("observed_at", TIME, "The alert's mjd as a time, UTC, to the millisecond"),
        field("processed_at", TIME, "When the packet was made, UTC, to the millisecond", False),
        field("photometry", PHOTOMETRY, "The joined history as measured, before cleaning", False),
    ]
)

_AVRO_TYPES: dict[pa.DataType, Any] = {
    pa.bool_(): "boolean",
    pa.int32(): "int",
    pa.int64(): "long",
    _DOUBLE: "double",
    _TEXT: "string",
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
