"""The sources as they stood at the end of a past night.

Only the objects that have had a packet since can differ from the present. Those are made again from
their earlier packets, by the rules that made the present ones.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from broker_module.packets.reading import to_batch
from broker_module.targets.sightings import reports_of
from broker_module.targets.sources import sources_of
from broker_module.targets.stream_end import StreamEnd
from broker_module.targets.summaries import SUMMARY
from broker_module.web.database import IN_LIST, Database, json_of
from broker_module.web.objects import ObjectRow, packed_identity, rows_of, with_matches
from broker_module.web.packet_log import objects_until, summaries_of

_OBJECTS_AT_ONCE = 5000
_NEWEST = 48  # packets, from which the stream's end is judged
# `packet` and `summary` are the source's, in each of its members.
_MEMBER = np.dtype([("object", int), ("source", int), ("packet", int), ("summary", SUMMARY)])


class Past:
    """How the sources at `until` differ from those of the present.

    `remade` are the ids of the objects that may differ. `members` has those of them that were known
    then, in the order of their ids.
    """

    def __init__(self, until: float) -> None:
        self.until = until
        self.end_mjd = -math.inf
        self.remade = np.zeros(0, int)
        self.members = np.zeros(0, _MEMBER)
        self._objects = np.zeros(0, int)  # the members' ids, as an array that is quick to search
        self._identities: dict[int, bytes] = {}  # of the sources that have more than their name
        self._revision: int | None = None

    def catch_up(self, database: Database, revision: int, present_end_mjd: float) -> None:
        """Allow for what was written since the last time. Call it inside a transaction."""
        if revision == self._revision:
            return
        query = "SELECT id FROM packets WHERE mjd <= ? ORDER BY mjd DESC LIMIT ?"
        newest = [number for (number,) in database.execute(query, (self.until, _NEWEST))]
        packets = to_batch(database.packets(newest))
        end = StreamEnd()
        end.add(packets, reports_of(packets, self.until, 0))
        self.end_mjd = end.mjd

        if self._revision is None:
            changed = "SELECT object FROM packets WHERE mjd > ?", self.until
        else:
            changed = "SELECT id FROM objects WHERE revision > ?", self._revision
        # A date that leaps ahead may be believed at one time and not at the other.
        query = f"{changed[0]} UNION ALL SELECT id FROM objects WHERE leap_mjd > ?"
        found = database.execute(query, (changed[1], min(end.mjd, present_end_mjd)))
        self._remake(database, np.unique(np.fromiter((number for (number,) in found), int)))
        self._revision = revision

    def source_of(self, number: int, present: int) -> int | None:
        """The source that an object belonged to, given its present one; None if it was unknown."""
        member = self._member(number)
        if member is not None:
            return int(member["source"])
        place = np.searchsorted(self.remade, number)
        return None if number in self.remade[place : place + 1] else present

    def rows_of(self, database: Database, sources: Sequence[int]) -> list[ObjectRow]:
        """These sources' rows, with the `packet` and `identity` that they had."""
        rows = []
        for row in rows_of(database, sources):
            member = self._member(row.id)
            if member is not None:
                identity = self._identities.get(row.id)
                rows.append(row._replace(packet=int(member["packet"]), identity=identity))
            else:
                rows.append(row)
        return rows

    def _member(self, number: int) -> np.void | None:
        place = np.searchsorted(self._objects, number)
        return self.members[place] if number in self._objects[place : place + 1] else None

    def _remake(self, database: Database, numbers: np.ndarray) -> None:
        remade = [numbers]
        members = []
        for start in range(0, len(numbers), _OBJECTS_AT_ONCE):
            some = json_of(numbers[start : start + _OBJECTS_AT_ONCE].tolist())
            query = f"SELECT name FROM objects WHERE id {IN_LIST} AND name NOT NULL"
            rows = with_matches(database, [name for (name,) in database.execute(query, (some,))])
            remade.append(np.array([row.id for row in rows.values()], int))
            members.append(self._members_among(database, rows))
        changed = np.concatenate(remade)
        everyone = np.concatenate([*members, self.members[~np.isin(self._objects, changed)]])
        self._objects, places = np.unique(everyone["object"], return_index=True)
        self.members = everyone[places]
        self.remade = np.union1d(self.remade, changed)

    def _members_among(self, database: Database, rows: dict[str, ObjectRow]) -> np.ndarray:
        objects = objects_until(database, rows.values(), self.until)
        sources = [
            each for each in sources_of(objects, self.end_mjd) if each.latest.packet is not None
        ]
        members = []
        places = []
        for place, source in enumerate(sources):
            first = rows[source.members[0]]
            self._identities.pop(first.id, None)
            if identity := packed_identity(first.name, source.identity):
                self._identities[first.id] = identity
            members += [(rows[name].id, first.id, source.latest.packet) for name in source.members]
            places += [place] * len(source.members)
        found = np.zeros(len(members), _MEMBER)
        found["object"], found["source"], found["packet"] = np.array(members, int).reshape(-1, 3).T
        found["summary"] = summaries_of(database, sources)[places]
        return found
