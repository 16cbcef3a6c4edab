"""What packets say of one survey's object, and which of them speaks for it.

The newest does, unless its date or its position is in doubt. Packets can be added in any order,
and again, with the same outcome.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from broker_module.compiled.arrow import as_numpy
from broker_module.schema.epochs import LAST_MJD, MJD_OF_UNIX_EPOCH, SECONDS_A_DAY
from broker_module.targets import dates
from broker_module.targets.facts import Fact, best_facts, facts_of
from broker_module.targets.positions import within
from broker_module.targets.request import STALE_DAYS

SAME_PLACE_ARCSEC = 2.0  # between two alerts of one object
CLOCK_DAYS = 1.0  # how far behind the survey's a clock may be
_COMPARED = 3  # of an object's newest sightings
MAX_SIGHTINGS = _COMPARED + 1  # as the very newest may be passed over for its date


class Sighting(NamedTuple):
    """When and where one packet puts its object."""

    possible: bool  # its date is not after the packet was made, nor in the future
    mjd: float
    alert_id: int
    processed_mjd: float
    informed: bool  # the packet has a known class or a redshift
    public: bool
    confirmed: bool  # a clock bears its date out: the worker's, or the time that the plan is for
    ra: float | None
    dec: float | None
    others: Sequence[str]  # the ids that it was matched with
    packet: int | None  # where its holder keeps the packet; None once that cannot be needed

    @property
    def recency(self) -> tuple[Any, ...]:
        """Sorts by date, and the packets of one alert by when they were made."""
        return self[:6]

    def as_of(self, until: float) -> Sighting:
        """For a plan made at that time, which bears out the dates of the days before it."""
        is_recent = self.possible and until - self.mjd <= STALE_DAYS
        return self._replace(confirmed=True) if is_recent else self

    def leaps_from(self, earlier: Sighting) -> bool:
        """Whether it comes so long after that one that only the stream can bear its date out."""
        return not self.confirmed and self.mjd - earlier.mjd > STALE_DAYS


class Report(NamedTuple):
    """What one packet says of its object."""

    name: str  # survey:object_id
    sighting: Sighting
    facts: Sequence[Fact]


def reports_of(packets: pa.RecordBatch, until: float, first_packet: int) -> list[Report]:
    """A report for each packet. Its `packet` is its row, counted from `first_packet`."""

    def values(name: str) -> list[Any]:
        return packets.column(name).to_pylist()

    def coordinate(name: str) -> list[float | None]:
        degrees = as_numpy(packets.column(name))
        return np.where(np.isfinite(degrees), degrees.astype(object), np.array(None)).tolist()

    mjd = as_numpy(packets.column("mjd"))
    made = packets.column("processed_at")
    if made.null_count:  # results of `fit`, whose dates are their user's
        processed = np.full(len(packets), LAST_MJD)
        confirmed = np.ones(len(packets), bool)
    else:
        processed = as_numpy(made.view(pa.int64())) / (1000 * SECONDS_A_DAY) + MJD_OF_UNIX_EPOCH
        confirmed = np.minimum(processed, until) - mjd <= STALE_DAYS
    possible = mjd <= np.minimum(processed, dates.now()) + CLOCK_DAYS
    confirmed &= possible

    names = [
        f"{survey}:{object_id}" if survey else object_id
        for survey, object_id in zip(values("survey"), values("object_id"))
    ]
    others = [
        tuple(other for other in ids if other != name) if len(ids) > 1 else ()
        for name, ids in zip(names, values("matched_ids"))
    ]
    ra, dec = coordinate("ra"), coordinate("dec")
    public = [flag is not False for flag in values("public")]
    alert_ids = [number or 0 for number in values("alert_id")]
    times = [possible.tolist(), mjd.tolist(), alert_ids, processed.round(8).tolist()]
    facts = facts_of(packets, times, ra, dec, public)
    rows = range(first_packet, first_packet + len(packets))
    columns = (*times, map(bool, facts), public, confirmed.tolist(), ra, dec, others, rows)
    return list(map(Report, names, map(Sighting, *columns), facts))


class Standing(NamedTuple):
    """The sighting that speaks for an object."""

    sighting: Sighting
    agreed: bool  # False if the object's alerts disagree on where it lies


class SurveyObject:
    """The few newest `sightings` of one id, newest first, and the best `facts` of all of them."""

    __slots__ = ("facts", "sightings")

    def __init__(self, sightings: Iterable[Sighting] = (), facts: Sequence[Fact] = ()) -> None:
        self.sightings = list(sightings)
        self.facts = facts

    def add(self, report: Report) -> None:
        """Take one more packet."""
        new = report.sighting
        if report.facts:
            self.facts = best_facts([*self.facts, *report.facts])
        kept = []
        for old in self.sightings:
            if old.mjd == new.mjd and old.alert_id == new.alert_id:
                later = old if old.recency > new.recency else new
                new = later._replace(confirmed=old.confirmed or new.confirmed)
            else:
                kept.append(old)
        self.sightings = _needed([new, *kept]) if kept else [new]

    @property
    def leap_mjd(self) -> float | None:
        """The date of its newest sighting, if that counts only once the stream has reached it."""
        newest, *earlier = self.sightings
        return newest.mjd if earlier and newest.leaps_from(earlier[0]) else None

    def standing(self, end_mjd: float) -> Standing:
        """The newest sighting whose position another bears out, in a stream that ends then."""
        if len(self.sightings) == 1:
            return Standing(self.sightings[0], True)
        too_late = (self.leap_mjd or -math.inf) > end_mjd
        compared = (self.sightings[1:] if too_late else self.sightings)[:_COMPARED]
        # A packet is missing here only if an alert came again with another position.
        held = [each for each in compared if each.packet is not None] or self.sightings[:1]
        for sighting in held:
            others = (other for other in compared if other is not sighting)
            if len(compared) == 1 or any(_agree(sighting, other) for other in others):
                return Standing(sighting, True)
        # No two agree. One that lies on another object is the likelier to be wrong.
        return Standing(min(held, key=lambda sighting: bool(sighting.others)), False)


def _needed(sightings: list[Sighting]) -> list[Sighting]:
    """Those that can matter, whatever is added later. Only those that can stand keep a packet."""
    sightings.sort(key=lambda sighting: sighting.recency, reverse=True)
    newest = sightings[0]
    needed = [newest]
    for sighting in sightings[1:MAX_SIGHTINGS]:
        if sighting.possible != newest.possible:
            break
        newer = needed[1:] if newest.leaps_from(sighting) else needed
        if any(_agree(sighting, other) for other in newer):
            return [*needed, sighting._replace(packet=None)]
        needed.append(sighting)
    return needed


def _agree(one: Sighting, other: Sighting) -> bool:
    return within(one, other, SAME_PLACE_ARCSEC)
