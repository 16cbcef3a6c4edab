"""The store's objects: what `targets.latest` holds in memory, as rows of the page's file."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from broker_module.targets.facts import Fact
from broker_module.targets.sightings import MAX_SIGHTINGS, Report, Sighting, SurveyObject
from broker_module.targets.sources import Identity
from broker_module.web.database import Database, json_of

_IN_LIST = "IN (SELECT value FROM json_each(?1))"
_DROP_PACKET = "DELETE FROM held_packets WHERE id = ?"
_END_MATCH = "DELETE FROM matches WHERE other = ? AND object = ?"


class ObjectRow(NamedTuple):
    """A row of the table `objects`, whose comments explain it."""

    id: int
    revision: int
    written: float
    name: str
    source: int
    packet: int | None
    leap_mjd: float | None
    sightings: bytes
    identity: bytes | None
    summary: bytes | None

    def survey_object(self) -> SurveyObject:
        sightings, facts = orjson.loads(self.sightings)
        return SurveyObject(itertools.starmap(Sighting, sightings), [Fact(*each) for each in facts])


def packed(survey_object: SurveyObject) -> bytes:
    """For `ObjectRow.sightings`."""
    return orjson.dumps([survey_object.sightings, survey_object.facts], default=list)


def packed_identity(name: str, identity: Identity) -> bytes | None:
    """For `ObjectRow.identity`: None for most sources, which have nothing but their one name."""
    return None if identity == _plain(name) else orjson.dumps(list(identity))


def identities_of(database: Database, sources: Sequence[int]) -> list[Identity]:
    """Of these sources, in their order."""
    query = f"SELECT id, name, identity FROM objects WHERE id {_IN_LIST}"
    found = {
        source: Identity(*orjson.loads(identity)) if identity else _plain(name)
        for source, name, identity in database.execute(query, (json_of(sources),))
    }
    return [found[source] for source in sources]


def latest_packets(database: Database, sources: Sequence[int]) -> list[dict[str, Any]]:
    """Of these sources, in their order."""
    query = f"SELECT id, packet FROM objects WHERE id {_IN_LIST}"
    places = dict(database.execute(query, (json_of(sources),)))
    return database.packets([places[source] for source in sources])


def with_matches(
    database: Database, names: Iterable[str]
) -> tuple[dict[str, ObjectRow], dict[str, SurveyObject]]:
    """The stored objects of these names, and all that matches lead to from them, either way."""
    query = f"""SELECT * FROM objects WHERE name {_IN_LIST} UNION ALL
        SELECT objects.* FROM matches JOIN objects ON id = object WHERE other {_IN_LIST}"""
    rows: dict[str, ObjectRow] = {}
    objects: dict[str, SurveyObject] = {}
    asked: set[str] = set()
    wanted = set(names)
    while wanted:
        asked |= wanted
        for row in map(ObjectRow._make, database.execute(query, (json_of(wanted),)).fetchall()):
            if row.name not in rows:
                rows[row.name] = row
                objects[row.name] = row.survey_object()
                wanted.update([row.name], _matches_of(objects[row.name]))
        wanted -= asked
    return rows, objects


def hold(
    database: Database,
    reports: Sequence[Report],
    objects: Mapping[str, SurveyObject],
    ids: Mapping[str, int],
) -> dict[int, int]:
    """Add reports to their objects, note their matches, and drop the packets no longer needed.

    A report's `packet` is negative: its row, counted from the batch's end. Those that are needed
    are given a place in `held_packets`. Returns their rows, by place, for the caller to store.
    """
    before = {report.name: SurveyObject(objects[report.name].sightings) for report in reports}
    for report in reports:
        objects[report.name].add(report)

    arrived = {}
    dropped: set[int | None] = set()
    made: list[tuple[str, int]] = []
    ended: list[tuple[str, int]] = []
    for name, old in before.items():
        sightings = objects[name].sightings
        taken = {sighting.packet for sighting in sightings}
        dropped.update(each.packet for each in old.sightings if each.packet not in taken)
        free = (place for place in _places_of(ids[name]) if place not in taken)
        for rank, sighting in enumerate(sightings):
            if sighting.packet is not None and sighting.packet < 0:
                place = next(free)
                arrived[place] = sighting.packet
                sightings[rank] = sighting._replace(packet=place)
        were = _matches_of(old)
        are = _matches_of(objects[name])
        made += [(other, ids[name]) for other in are - were]
        ended += [(other, ids[name]) for other in were - are]

    database.executemany(_DROP_PACKET, zip(dropped.difference(arrived, [None])))
    database.executemany(_END_MATCH, ended)
    database.executemany("INSERT INTO matches VALUES (?, ?)", made)
    return arrived


def write_rows(database: Database, rows: Sequence[ObjectRow], stored: Container[str]) -> None:
    """Write objects, of which those with the `stored` names have a row already."""
    marks = {field: f"?{number}" for number, field in enumerate(ObjectRow._fields, 1)}
    database.executemany(
        f"INSERT OR REPLACE INTO objects VALUES ({', '.join(marks.values())})",
        (row for row in rows if row.name not in stored),
    )
    # An update that sets neither leaves their indexes alone.
    changes = (f"{field} = {mark}" for field, mark in marks.items() if field not in ("id", "name"))
    database.executemany(
        f"UPDATE objects SET {', '.join(changes)} WHERE id = {marks['id']}",
        (row for row in rows if row.name in stored),
    )


def vacate(database: Database, rows: Sequence[ObjectRow]) -> None:
    """Forget these objects, and all that was kept for them."""
    ids = [row.id for row in rows]
    for table in ("forecasts", "cutouts"):
        database.executemany(f"DELETE FROM {table} WHERE object = ?", zip(ids))
    database.executemany(_DROP_PACKET, ((place,) for each in ids for place in _places_of(each)))
    database.executemany(
        _END_MATCH, ((other, row.id) for row in rows for other in _matches_of(row.survey_object()))
    )
    revision = next_revision(database)
    database.executemany(
        "INSERT OR REPLACE INTO objects (id, revision, written) VALUES (?, ?, ?)",
        ((row.id, revision, row.written) for row in rows),
    )


def next_revision(database: Database) -> int:
    """For the rows that are written now."""
    return database.value("SELECT coalesce(max(revision), 0) + 1 FROM objects")


def free_ids(database: Database, count: int) -> Iterator[int]:
    """Ids for new objects: those of forgotten ones first."""
    vacant = database.execute("SELECT id FROM objects WHERE name IS NULL LIMIT ?", (count,))
    return itertools.chain(
        [number for (number,) in vacant.fetchall()],
        itertools.count(database.value("SELECT coalesce(max(id) + 1, 0) FROM objects")),
    )


def _matches_of(survey_object: SurveyObject) -> set[str]:
    return {other for sighting in survey_object.sightings for other in sighting.others}


def _places_of(number: int) -> range:
    """The ids in `held_packets` that are set aside for one object's packets."""
    return range(number * MAX_SIGHTINGS, (number + 1) * MAX_SIGHTINGS)


def _plain(name: str) -> Identity:
    return Identity([name], {}, True)
