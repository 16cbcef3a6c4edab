"""A packet as a Python object."""

# No postponed annotations: `fields.py` has none, and dataclasses join the two.
import dataclasses
from collections.abc import Mapping
from typing import Any, Optional

from broker_module.schema.fields import (
    BandPeak,
    ClassPeak,
    FittedParameter,
    OutlookPoint,
    PacketFields,
    Photometry,
)

_LISTS = {
    "parameters": FittedParameter,
    "class_peaks": ClassPeak,
    "outlook": OutlookPoint,
    "band_peaks": BandPeak,
}


def _build(record: Any, values: Mapping[str, Any]) -> Any:
    """Fields that the publisher's release lacked are None; those it added are left out."""
    return record(*map(values.get, record.__dataclass_fields__))


@dataclasses.dataclass(repr=False)
class Packet(PacketFields):
    """The result for one alert, with an attribute for each of the packet's fields.

    Attributes
    ----------
    alert : dict or None
        The survey's own record, if the packet is a full one.
    """

    alert: Optional[dict[str, Any]]

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Packet":
        """A packet from the plain dicts and lists that an Avro or JSON reader gives."""
        packet = _build(cls, values)
        packet.photometry = _build(Photometry, packet.photometry)
        for name, record in _LISTS.items():
            if items := values.get(name):
                setattr(packet, name, [_build(record, item) for item in items])
        return packet

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain dicts and lists."""
        return dataclasses.asdict(self)

    def __repr__(self) -> str:
        shown = ("survey", "object_id", "alert_id", "mjd", "status", "flags", "peak_mjd")
        return f"Packet({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"
