"""The store's objects: what `targets.latest` holds in memory, as rows of the page's file."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

import orjson

from broker_module.targets.facts import Fact
from broker_module.targets.sightings import Sighting, SurveyObject
from broker_module.targets.sources import Identity
from broker_module.web.database import IN_LIST, Database, json_of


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


def packed(survey_object: SurveyObject) -> bytes:
    """For `ObjectRow.sightings`."""
    return orjson.dumps([survey_object.sightings, survey_object.facts], default=list)


def unpacked(text: bytes) -> SurveyObject:
    """The reverse of `packed`."""
    sightings, facts = orjson.loads(text)
    return SurveyObject(itertools.starmap(Sighting, sightings), [Fact(*each) for each in facts])


def packed_identity(name: str, identity: Identity) -> bytes | None:
    """For `ObjectRow.identity`: None for most sources, which have nothing but their one name."""
    return None if identity == unpacked_identity(name, None) else orjson.dumps(list(identity))


def unpacked_identity(name: str, text: bytes | None) -> Identity:
    """The reverse of `packed_identity`."""
    return Identity(*orjson.loads(text)) if text else Identity([name], {}, True)


def rows_of(database: Database, ids: Sequence[int]) -> list[ObjectRow]:
    """The objects with these ids, in their order."""
    found = database.execute(f"SELECT * FROM objects WHERE id {IN_LIST}", (json_of(ids),))
    rows = {row.id: row for row in map(ObjectRow._make, found)}
    return [rows[number] for number in ids]


def with_matches(database: Database, names: Iterable[str]) -> dict[str, ObjectRow]:
    """The stored objects of these names, and all that matches lead to from them, either way."""
    query = f"""SELECT other FROM objects JOIN matches ON id = object WHERE name {IN_LIST}
        UNION ALL SELECT name FROM matches JOIN objects ON id = object WHERE other {IN_LIST}"""
    reached: set[str] = set()
    new = set(names)
    while new:
        reached |= new
        new = {name for (name,) in database.execute(query, (json_of(new),))} - reached
    found = database.execute(f"SELECT * FROM objects WHERE name {IN_LIST}", (json_of(reached),))
    return {row.name: row for row in map(ObjectRow._make, found)}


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
    ids = (json_of(row.id for row in rows),)
    own = f"SELECT id FROM packets WHERE object {IN_LIST}"
    database.execute(f"DELETE FROM superseded WHERE packet IN ({own})", ids)
    for table in ("packets", "forgotten", "matches", "forecasts", "cutouts"):
        database.execute(f"DELETE FROM {table} WHERE object {IN_LIST}", ids)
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
