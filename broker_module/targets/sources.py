"""Which ids are one source, and what is known of it. `targets` and the page both ask here.

A source is the object with the newest packet, and those that are matched with that object now.
Matches are never chained, and none is remembered once the packets that made it are superseded.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from broker_module.compiled.arrow import as_numpy, numbers
from broker_module.targets.facts import best_of_each_group
from broker_module.targets.positions import within
from broker_module.targets.sightings import SAME_PLACE_ARCSEC, Sighting, Standing, SurveyObject

# A little more than the history allows, as the positions compared here are of other alerts.
_OTHER_SURVEY_ARCSEC = 3.5
# Between ids of one survey that no packet lists together.
_UNLISTED_ARCSEC = 1.0


class Identity(NamedTuple):
    """What belongs to a source, and not to one of its packets."""

    ids: list[str]  # sorted. A match that has sent no packet of its own is among them
    known: dict[str, Any]  # those of KNOWN_FIELDS that any packet gave
    public: bool  # whether public packets alone say all this


class Source(NamedTuple):
    """One row of a list."""

    members: list[str]  # the objects, of which the first has the latest packet
    latest: Sighting
    identity: Identity


def public_only(packets: pa.RecordBatch) -> pa.RecordBatch:
    """The packets that hold no private photometry. Those of 0.1.0, which do not say, are kept."""
    public = packets.column("public")
    return _only(packets, as_numpy(public) | as_numpy(public.is_null()))


def of_sources(packets: pa.RecordBatch, until: float) -> pa.RecordBatch:
    """The packets that came by `until`, and are no asteroid's: that will have moved on."""
    mjd = as_numpy(packets.column("mjd"))
    fixed = [status != "solar_system" for status in packets.column("status").to_pylist()]
    return _only(packets, np.array(fixed, bool) & np.isfinite(mjd) & (mjd <= until))


def _only(packets: pa.RecordBatch, wanted: np.ndarray) -> pa.RecordBatch:
    return packets if wanted.all() else packets.filter(numbers(wanted))


def sources_of(objects: Mapping[str, SurveyObject], end_mjd: float = math.inf) -> Iterator[Source]:
    """The sources that these objects make up, in a stream that has reached `end_mjd`.

    With any object, give all that match it or that it matches, if they have had a packet.
    """
    standings = {name: each.standing(end_mjd) for name, each in objects.items()}
    matched_by = defaultdict(list)
    for name, standing in standings.items():
        for other in standing.sighting.others:
            matched_by[other].append(name)

    def recency(name: str) -> tuple[Any, ...]:
        return standings[name].sighting.recency, name

    matched = []
    for name, standing in standings.items():
        if standing.sighting.others or name in matched_by:
            matched.append(name)
        else:
            yield _source([name], objects, standings)

    free = set(matched)
    for name in sorted(matched, key=recency, reverse=True):
        if name in free:
            free.remove(name)
            listed = sorted(free.intersection(standings[name].sighting.others))
            unlisted = free.intersection(matched_by.get(name, ())).difference(listed)
            members = _members(name, listed, sorted(unlisted, key=recency)[::-1], standings)
            free.difference_update(members)
            yield _source(members, objects, standings)


def _members(
    name: str, listed: Sequence[str], unlisted: Sequence[str], standings: Mapping[str, Standing]
) -> list[str]:
    """An object and those that join it: of the `listed` in its packet, and others that list it."""
    members = [name]
    latest, agreed = standings[name]
    if not agreed:
        return members
    for other in (*listed, *unlisted):
        sighting, agreed = standings[other]
        # A packet denies a match only if it was made after the one that reported it.
        denied = other in unlisted and latest.processed_mjd > sighting.processed_mjd
        if denied or not agreed or not within(latest, sighting, _OTHER_SURVEY_ARCSEC):
            continue
        arcsec = _UNLISTED_ARCSEC if other in unlisted else SAME_PLACE_ARCSEC
        same_survey = (each for each in members if survey_of(each) == survey_of(other))
        if all(within(standings[each].sighting, sighting, arcsec) for each in same_survey):
            members.append(other)
    return members


def _source(
    members: list[str], objects: Mapping[str, SurveyObject], standings: Mapping[str, Standing]
) -> Source:
    latest = standings[members[0]].sighting
    unheard = [name for name in latest.others if name not in objects]
    public = True
    facts = []
    for name in members:
        sighting = standings[name].sighting
        public &= sighting.public
        facts += [f for f in objects[name].facts if within(f, sighting, _OTHER_SURVEY_ARCSEC)]
    known: dict[str, Any] = {}
    for fact in best_of_each_group(facts) if facts else ():
        known.update(fact.values)
        public &= fact.public
    return Source(members, latest, Identity(sorted(members + unheard), known, public))


def survey_of(name: str) -> str:
    """Of an id such as `ztf:ZTF21abiuvdk`."""
    return name.partition(":")[0]
