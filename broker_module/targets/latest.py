"""From packets to a night's list: the latest state of each source, ranked."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from broker_module.compiled.arrow import numbers
from broker_module.filters import Filter
from broker_module.packets.reading import Packet, to_dicts

_KEPT = (
    *("survey", "object_id", "ra", "dec", "mjd", "band", "mag", "rise_rate", "color"),
    *("peak_mjd", "peak_mjd_lo", "peak_mjd_hi", "peak_mag", "p_rising", "temperature"),
    *("first_detection_mjd", "n_detections", "status", "flags", "matched_ids", "alert_id"),
)
COLUMNS = ("rank", *_KEPT[:5], "days_since_alert", *_KEPT[5:9], "days_to_peak", *_KEPT[9:])


class _Latest(NamedTuple):
    order: tuple[float, int]  # the alert's time and id
    matched_ids: list[str]
    packet: Packet | None  # only if it passed


class Targets:
    """Takes packets in any order, ignoring those after `until`, and keeps the latest of each id.

    A source is a target if its latest packet passes any of the filters, or if there are none.
    """

    def __init__(self, filters: Sequence[Filter], until: float = math.inf) -> None:
        self.filters, self.until = filters, until
        self.n_errors = 0
        self._latest: dict[str, _Latest] = {}

    def add(self, packets: pa.RecordBatch) -> None:
        passed = np.full(len(packets), not self.filters)
        for select in self.filters:
            mask, errors = select(packets)
            passed, self.n_errors = passed | mask, self.n_errors + errors
        kept = to_dicts(_select(packets, _KEPT).filter(numbers(passed)))
        names = ("survey", "object_id", "mjd", "alert_id", "matched_ids", "status")
        for head, chosen in zip(to_dicts(_select(packets, names)), passed):
            packet = next(kept) if chosen else None
            # An asteroid will have moved on, and says nothing of a source that shares its id.
            if head["mjd"] > self.until or head["status"] == "solar_system":
                continue
            name, order = f"{head['survey']}:{head['object_id']}", (head["mjd"], head["alert_id"])
            if name not in self._latest or order >= self._latest[name].order:
                self._latest[name] = _Latest(order, head["matched_ids"], packet)

    def newest_mjd(self) -> float | None:
        return max((latest.order[0] for latest in self._latest.values()), default=None)

    def ranked(self, now: float, max_age: float, by: str = "peak") -> tuple[list[Packet], int]:
        """Rows of COLUMNS, and the number left out for having had no alert in `max_age` days."""
        rows, n_stale = [], 0
        spoken_for: set[str] = set()
        for latest in sorted(self._latest.values(), key=lambda state: state.order, reverse=True):
            is_new = spoken_for.isdisjoint(latest.matched_ids)
            spoken_for.update(latest.matched_ids)
            if not is_new or (packet := latest.packet) is None:
                continue
            if now - packet["mjd"] > max_age:
                n_stale += 1
                continue
            ahead = None if packet["peak_mjd"] is None else packet["peak_mjd"] - now
            rows.append({**packet, "days_since_alert": now - packet["mjd"], "days_to_peak": ahead})
        rows.sort(key=_by_urgency if by == "peak" else _by_brightness)
        return [{"rank": rank, **row} for rank, row in enumerate(rows, 1)], n_stale


def _select(packets: pa.RecordBatch, names: Sequence[str]) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([packets.column(name) for name in names], names=list(names))


def _by_brightness(row: dict[str, Any]) -> float:
    return math.inf if row["mag"] is None else row["mag"]


def _by_urgency(row: dict[str, Any]) -> tuple[int, float]:
    """Coming peaks, soonest first; sources with no forecast, brightest first; then past peaks."""
    ahead = row["days_to_peak"]
    if ahead is None:
        return 1, _by_brightness(row)
    return (0, ahead) if ahead >= 0 else (2, -ahead)
