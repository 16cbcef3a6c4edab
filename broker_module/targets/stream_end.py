"""The date that a stream of packets has reached, which no single misdated alert can move."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from broker_module.compiled.arrow import as_numpy
from broker_module.targets.request import STALE_DAYS
from broker_module.targets.sightings import Report

_KEPT = 24  # of the stream's newest alerts
_MAX_DOUBTED = 3
_FAR_DAYS = 60.0  # a gap that is long for the sparsest stream
_BUSY_OBJECTS = 3  # in a stream's last STALE_DAYS
_NIGHT_DAYS = 0.5


class Alert(NamedTuple):
    """One of the stream's newest alerts. The first three fields tell it from others."""

    possible: bool  # as a Sighting's
    mjd: float
    name: str
    confirmed: bool  # as a Sighting's
    previous_mjd: float  # its light curve's last exposure on an earlier night; 0 if there is none


class StreamEnd:
    """Takes packets in any order. `alerts` is all that it remembers of them, newest first."""

    def __init__(self, alerts: Iterable[Sequence] = ()) -> None:
        self.alerts = [Alert(*alert) for alert in alerts]

    def add(self, packets: pa.RecordBatch, reports: Sequence[Report]) -> None:
        """Take more packets, with their reports."""
        keys = [(sighting.possible, sighting.mjd, name) for name, sighting, _ in reports]
        newest = set(heapq.nlargest(_KEPT, {*keys, *(alert[:3] for alert in self.alerts)}))
        exposures = packets.column("photometry").field("mjd")
        alerts = [alert for alert in self.alerts if alert[:3] in newest]
        for row, key in enumerate(keys):
            if key in newest:
                sighting = reports[row].sighting
                mjd = as_numpy(exposures[row].values)
                previous = np.max(mjd, initial=0, where=mjd < sighting.mjd - _NIGHT_DAYS)
                alerts.append(Alert(*key, sighting.confirmed, float(previous)))
        best_attested = {alert[:3]: alert for alert in sorted(alerts)}
        self.alerts = sorted(best_attested.values(), reverse=True)

    @property
    def last(self) -> Alert | None:
        """The newest alert whose date is believed. A sky simulated in the future is believed."""
        alerts = [alert for alert in self.alerts if alert.possible] or self.alerts
        for place, alert in enumerate(alerts[: min(_MAX_DOUBTED + 1, len(alerts) - 1)]):
            if not _stands_alone(alert, alerts[place + 1 :]):
                return alert
        return alerts[0] if alerts else None  # so sparse a stream gives nothing to judge by

    @property
    def mjd(self) -> float:
        """Its date; before all dates if there has been no packet."""
        last = self.last
        return last.mjd if last else -math.inf


def _stands_alone(alert: Alert, earlier: Sequence[Alert]) -> bool:
    """Whether it lies far beyond the `earlier` ones, with nothing to bear its date out."""
    end = earlier[0].mjd
    far = min(max(end - earlier[-1].mjd, STALE_DAYS), _FAR_DAYS)
    if alert.confirmed or alert.mjd - end <= far:
        return False
    # Its own exposures late in the gap vouch for it, but a busy stream would have other alerts too.
    vouched = alert.previous_mjd > (end + alert.mjd) / 2
    last_seen = {other.name for other in earlier if end - other.mjd <= STALE_DAYS}
    return not vouched or len(last_seen) >= _BUSY_OBJECTS
