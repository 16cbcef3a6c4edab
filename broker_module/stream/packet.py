"""A packet as a Python object, with an attribute of the right type for each field of the schema."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Optional

import pyarrow as pa

from broker_module.packets.schema import ARROW_SCHEMA, PHOTOMETRY, TIME

_TYPES: dict[pa.DataType, Any] = {
    pa.bool_(): bool,
    pa.int32(): int,
    pa.int64(): int,
    pa.float64(): float,
    pa.string(): str,
    TIME: datetime,
}


def _annotation(kind: pa.DataType) -> Any:
    return list[_annotation(kind.value_type)] if pa.types.is_list(kind) else _TYPES[kind]  # type: ignore[misc]


def _record(name: str, fields: Iterable[pa.Field], *more: tuple[str, Any]) -> Any:
    typed = [
        (field.name, Optional[kind] if field.nullable else kind)
        for field in fields
        for kind in [_annotation(field.type)]
    ]
    made = dataclasses.make_dataclass(name, [*typed, *more])
    made.__module__ = __name__  # where pickle looks for it
    return made


def _nested(name: str, kind: pa.StructType) -> Any:
    _TYPES[kind] = _record(name, kind)
    return _TYPES[kind]


def _build(record: Any, values: Mapping[str, Any]) -> Any:
    """Fields that the publisher's release lacked are None; those it added are left out."""
    return record(*map(values.get, record.__dataclass_fields__))


Photometry = _nested("Photometry", PHOTOMETRY)
BandPeak = _nested("BandPeak", ARROW_SCHEMA.field("band_peaks").type.value_type)
FittedParameter = _nested("FittedParameter", ARROW_SCHEMA.field("parameters").type.value_type)
_Fields = _record("_Fields", ARROW_SCHEMA, ("alert", Optional[dict]))


class Packet(_Fields):  # type: ignore[valid-type,misc]
    """The result for one alert. `alert` is the survey's own record, if the packet is a full one."""

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Packet:
        packet = _build(cls, values)
        packet.photometry = _build(Photometry, packet.photometry)
        packet.band_peaks = [_build(BandPeak, peak) for peak in packet.band_peaks]
        packet.parameters = [_build(FittedParameter, each) for each in packet.parameters]
        return packet

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain dicts and lists."""
        return dataclasses.asdict(self)

    def __repr__(self) -> str:
        shown = ("survey", "object_id", "alert_id", "mjd", "status", "flags", "peak_mjd")
        return f"Packet({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"
