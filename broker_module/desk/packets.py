"""One object's latest packet in a file, as a result that can be drawn."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from broker_module.desk.api import fit
from broker_module.desk.result import Result
from broker_module.errors import InputError
from broker_module.model.rainbow import Model
from broker_module.packets.results import column_names
from broker_module.tables.formats.nested import PACKET_NAMES
from broker_module.tables.reading.objects import FACTS

_PUBLISHED = (
    *("flags", "peak_mjd", "peak_mjd_lo", "peak_mjd_hi", "peak_mag", "peak_mag_lo", "peak_mag_hi"),
    *("p_rising", "p_ia", "p_ii", "p_ibc", "p_slsn", "p_tde", "p_agn", "p_star"),
    *("class_peaks", "outlook"),
)


def has_packets(path: Path) -> bool:
    """Whether this is a file of packets and not a table of photometry."""
    if path.suffix.lower() not in (".parquet", ".jsonl"):
        return path.suffix.lower() == ".avro"
    return PACKET_NAMES.issubset(column_names(path))


def latest_packet(
    paths: Sequence[Path], wanted: str | None, mjd_range: tuple[float, float] | None
) -> tuple[list[str], dict | None]:
    """The files' objects, and the last packet that joined `wanted` (any, if that is None)."""
    from broker_module.packets.files import read_packets
    from broker_module.packets.reading import to_dicts

    ids: dict[str, None] = {}
    latest, (start, end) = None, mjd_range or (-np.inf, np.inf)
    for batch in (batch for path in paths for batch in read_packets(path)):
        ids.update(dict.fromkeys(batch["object_id"].to_pylist()))
        times = np.array(batch["mjd"].to_pylist())
        times[(times < start) | (times > end)] = -np.inf
        for row, keys in enumerate(batch["matched_ids"].to_pylist() if wanted else ()):
            if not any(wanted in (key, key.partition(":")[2]) for key in keys):
                times[row] = -np.inf
        if times.max(initial=-np.inf) > (latest["mjd"] if latest else -np.inf):
            [latest] = to_dicts(batch.slice(int(times.argmax()), 1))
    if not ids:
        raise InputError("there are no packets")
    return list(ids), latest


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
