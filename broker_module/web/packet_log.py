"""The store's packets. Those that newer ones have superseded are kept for lists of past nights."""

from __future__ import annotations

import itertools
import math
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from broker_module.targets.facts import Fact
from broker_module.targets.sightings import Report, Sighting, SurveyObject
from broker_module.targets.sources import Source
from broker_module.targets.summaries import SUMMARY, identify
from broker_module.web.database import IN_LIST, Database, json_of
from broker_module.web.objects import ObjectRow, packed, unpacked


class Arrival(NamedTuple):
    """A packet, ready to be stored."""

    report: Report  # whose `packet` is the id that it will have
    summary: bytes
    schema: int
    avro: bytes


def next_packet(database: Database) -> int:
    """The id of the next packet to be stored."""
    return database.value("SELECT coalesce(max(id) + 1, 0) FROM packets")


def hold(
    database: Database,
    arrivals: Sequence[Arrival],
    objects: Mapping[str, SurveyObject],
    ids: Mapping[str, int],
    end_mjd: float,
) -> None:
    """Store the packets that are new, add them to their objects, and note what they supersede."""
    insert = """INSERT INTO packets SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8 WHERE NOT EXISTS
        (SELECT 1 FROM packets WHERE object = ?2 AND mjd = ?3 AND digest = ?4)"""
    superseded = []
    matches = []
    for report, summary, schema, avro in arrivals:
        name, sighting, facts = report
        place = sighting.packet, ids[name], sighting.mjd, zlib.crc32(avro)
        text = orjson.dumps([sighting, facts], default=list)
        if not database.execute(insert, (*place, text, summary, schema, avro)).rowcount:
            continue
        own = objects[name]
        before = {each.packet for each in (sighting, *own.sightings)}
        own.add(report)
        needless = before.difference((each.packet for each in own.sightings), [None])
        superseded += [(packet, min(own.sightings[0].mjd, end_mjd)) for packet in needless]
        matches += [(other, ids[name]) for other in sighting.others]
    database.executemany("INSERT OR REPLACE INTO superseded VALUES (?, ?)", superseded)
    database.executemany("INSERT OR IGNORE INTO matches VALUES (?, ?)", matches)


def summaries_of(database: Database, sources: Sequence[Source]) -> np.ndarray:
    """The SUMMARY of each source, from that of its latest packet."""
    packets = [source.latest.packet for source in sources]
    query = f"SELECT id, summary FROM packets WHERE id {IN_LIST}"
    stored = dict(database.execute(query, (json_of(packets),)))
    summaries = np.frombuffer(bytearray().join(stored[packet] for packet in packets), SUMMARY)
    identify(summaries, [source.identity for source in sources])
    return summaries


def objects_until(
    database: Database, rows: Iterable[ObjectRow], until: float
) -> dict[str, SurveyObject]:
    """These objects as their packets up to `until` make them. One that had none is left out."""
    names = {row.id: row.name for row in rows}
    objects = _forgotten(database, names)
    query = f"SELECT object, report FROM packets WHERE object {IN_LIST} AND mjd <= ?2 ORDER BY id"
    for number, text in database.execute(query, (json_of(names), until)):
        report = _report(text)
        objects[number].add(report._replace(sighting=report.sighting.as_of(until)))
    return {names[number]: each for number, each in objects.items()}


def forget_superseded(database: Database, keep: int, at_once: int) -> int:
    """Forget some of the oldest superseded packets, if there are over `keep`; returns how many."""
    excess = min(database.value("SELECT count(*) FROM superseded") - keep, at_once)
    if excess <= 0:
        return 0
    query = """SELECT packet, superseded.mjd, object, report
        FROM superseded JOIN packets ON id = packet ORDER BY superseded.mjd LIMIT ?"""
    packets, dates, numbers, texts = zip(*database.execute(query, (excess,)))
    # What they said of an object's class and place still counts on later nights.
    objects = _forgotten(database, numbers)
    for number, report in zip(numbers, map(_report, texts)):
        objects[number].add(report._replace(sighting=report.sighting._replace(packet=None)))
    database.executemany(
        "INSERT OR REPLACE INTO forgotten VALUES (?, ?)",
        ((number, packed(each)) for number, each in objects.items()),
    )
    database.execute(f"DELETE FROM packets WHERE id {IN_LIST}", (json_of(packets),))
    database.execute(f"DELETE FROM superseded WHERE packet {IN_LIST}", (json_of(packets),))
    note_lost_until(database, max(dates))
    return excess


def lost_until(notes: Mapping[str, Any]) -> float:
    """The MJD before which a list could need packets that are no longer held."""
    return notes.get("lost_until", -math.inf)


def note_lost_until(database: Database, mjd: float) -> None:
    """Say that lists of times before this one can no longer be made."""
    if mjd > lost_until(database.notes()):
        database.note(lost_until=mjd)


def _forgotten(database: Database, numbers: Iterable[int]) -> dict[int, SurveyObject]:
    found = database.execute(f"SELECT * FROM forgotten WHERE object {IN_LIST}", (json_of(numbers),))
    return defaultdict(SurveyObject, {number: unpacked(text) for number, text in found})


def _report(text: bytes) -> Report:
    sighting, facts = orjson.loads(text)
    return Report("", Sighting(*sighting), list(itertools.starmap(Fact, facts)))
