"""A packet as a result that can be drawn."""

from __future__ import annotations

from typing import Any

from broker_module.desk.api import fit
from broker_module.desk.result import Result
from broker_module.model.rainbow import Model
from broker_module.schema.classes import PROBABILITIES
from broker_module.tables.quantities.objects import FACTS

_PUBLISHED = (
    *("flags", "peak_mjd", "peak_mjd_lo", "peak_mjd_hi", "peak_mag", "peak_mag_lo", "peak_mag_hi"),
    *("p_rising", *PROBABILITIES, "class_peaks", "outlook", "redshift_origin"),
)


def result_of(packet: dict[str, Any], model: Model) -> Result:
    """The packet's photometry fitted again, since a packet has no covariance to draw.

    Its status, flags and forecast are the packet's own: they may rest on what only the alert knew.
    """
    known = {**packet["photometry"], **{name: packet.get(name) for name in FACTS}}
    known["ebv"] = packet["ebv"] or 0  # null is no correction, and must not bring the map's
    result = fit(
        {name: values for name, values in known.items() if values is not None}, model=model
    )
    if model.name == packet["model"] and (result.status == "ok" or packet["status"] != "ok"):
        return _AsPublished(result, packet)
    return result


class _AsPublished(Result):
    def __init__(self, result: Result, packet: dict[str, Any]) -> None:
        super().__init__(result.fits, result.points)
        self.status = packet["status"]
        self.__dict__.update({name: packet.get(name) for name in _PUBLISHED})
