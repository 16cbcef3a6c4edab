"""One object's journal: its alerts' sightings, and the reports in them that were news.

A journal only grows at its tail, which is short and lies in the object's row of OBJECTS. A full
tail is sealed as a row of PARTS, together with the parts before it that are about as small. So an
alert writes a few pages at most, however long the journal is, and a journal has few parts.
Reports that later ones supersede move to parts of their own, which only a replay reads.
"""

from __future__ import annotations

import logging
import math
import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from zlib_ng.zlib_ng import crc32

from broker_module.alerts.batch import PUBLIC
from broker_module.history.compaction import MAX_RECORDS, compact, trim_reports, trim_sightings
from broker_module.history.database import OBJECTS, PARTS, PLACES, Database, Row
from broker_module.history.matching import SIGHTING
from broker_module.history.programmes import may_see
from broker_module.history.reports import REPORT

TAIL_BYTES = 3600  # so that an object's row fits one page of SQLite
_COMPACTED_BYTES = 16_384  # a smaller part is not worth the time
_MERGED_BYTES = 65_536  # parts are merged up to this, or eight times a larger tail
MAX_SUPERSEDED = 30_000  # reports of one object that are kept for replays
_CELL = struct.Struct("<q")
_MAX_CELLS = 100  # an object that wanders over more leaves a few idle places behind on expiry

_TAIL_COLUMNS = ("name", "last_mjd", "next_part", "cells", "checksum", "sightings", "reports")
_FORGET_SUPERSEDED = f"""
    DELETE FROM {PARTS.name} WHERE name = ? AND number IN (
        SELECT number FROM (
            SELECT number, SUM(size) OVER (ORDER BY needed_until DESC, number) AS total
            FROM {PARTS.name} WHERE name = ? AND needed_until < ?
        ) AS superseded WHERE total > {MAX_SUPERSEDED})
"""

log = logging.getLogger(__name__)


class Part(NamedTuple):
    """A row of PARTS."""

    name: str
    needed_until: float  # the MJD of the last alert that needs it; infinite unless superseded
    number: int
    size: int  # reports
    checksum: int
    sightings: bytes
    reports: bytes


class Journal:
    """The fields are those of a row of OBJECTS, and the parts that were read with it."""

    __slots__ = (
        "_stored_days",
        "added",
        "cells",
        "changed",
        "last_mjd",
        "name",
        "next_part",
        "parts",
        "removed",
        "reports",
        "sightings",
        "written",
    )

    def __init__(self, name: str) -> None:
        self.name = name
        self.written = 0  # the day of the last write by the clock, as an MJD
        self.last_mjd = 0.0  # of its alerts
        self.next_part = 0
        self.cells = b""  # those in which it has a place, so that expiry finds them
        self.sightings = self.reports = b""  # the tail
        self.parts: list[Part] = []
        # What `write` has to do.
        self.changed = False
        self.added: tuple[Part, ...] = ()
        self.removed: tuple[Part, ...] = ()
        self._stored_days: tuple[int, int] | None = None

    def all_sightings(self) -> bytes:
        if not self.parts:
            return self.sightings
        return b"".join([*(part.sightings for part in self.parts), self.sightings])

    def all_reports(self) -> list[bytes]:
        return (
            [*(part.reports for part in self.parts), self.reports] if self.parts else [self.reports]
        )

    def is_public(self) -> bool:
        """Whether a public alert is known to have named the object, so that a log may."""
        programmes = np.frombuffer(self.all_sightings(), SIGHTING)["programme"]
        return bool(may_see(PUBLIC, programmes).any())

    def add_cell(self, cell: int) -> None:
        self.cells = (self.cells + _CELL.pack(cell))[-_MAX_CELLS * _CELL.size :]
        self.changed = True

    def add_sighting(self, sighting: bytes, mjd: float) -> None:
        if mjd > self.last_mjd:
            self.last_mjd = mjd
        elif sighting in self.all_sightings():
            return
        self.sightings += sighting
        self.changed = True

    def add_reports(self, reports: bytes) -> None:
        self.reports += reports
        self.changed = True

    def alerted(self) -> int:
        """The day of its last alert. One alone that is dated after it came is passed over."""
        if self.last_mjd < self.written + 2:
            return int(self.last_mjd)
        dates = np.frombuffer(self.all_sightings(), SIGHTING)["mjd"]
        earlier = dates[dates < self.last_mjd]
        return max(int(earlier.max()), self.written) if len(earlier) else int(self.last_mjd)

    def _tail(self) -> Row:
        """The values of _TAIL_COLUMNS after the name. sqlite3 binds a bytearray the fastest."""
        return (
            self.last_mjd,
            self.next_part,
            bytearray(self.cells),
            _checksum(self.sightings, self.reports),
            bytearray(self.sightings),
            bytearray(self.reports),
        )

    def _seal(self) -> None:
        """Turn the tail into a part."""
        sightings = self.sightings
        reports = self.reports
        current = [part for part in self.parts if part.needed_until == math.inf]
        too_long = (
            len(reports) + sum(len(part.reports) for part in current)
            > MAX_RECORDS * REPORT.itemsize
            or len(self.all_sightings()) > MAX_RECORDS * SIGHTING.itemsize
        )
        limit = max(_MERGED_BYTES, 8 * (len(sightings) + len(reports)))
        while current:
            size = len(sightings) + len(reports)
            last = current[-1]
            last_size = len(last.sightings) + len(last.reports)
            if not too_long and (last_size > 1.5 * size or last_size + size > limit):
                break
            sightings = last.sightings + sightings
            reports = last.reports + reports
            self.removed += (current.pop(),)
        if len(reports) >= _COMPACTED_BYTES:
            reports, superseded, needed_until = compact(reports)
            if superseded:
                self._add_part(needed_until, b"", superseded)
        if too_long:
            sightings = trim_sightings(sightings)
            reports = trim_reports(reports)
        self._add_part(math.inf, sightings, reports)
        self.sightings = self.reports = b""

    def _add_part(self, needed_until: float, sightings: bytes, reports: bytes) -> None:
        size = len(reports) // REPORT.itemsize
        checksum = _checksum(sightings, reports)
        part = Part(self.name, needed_until, self.next_part, size, checksum, sightings, reports)
        self.added += (part,)
        self.next_part += 1


def read(database: Database, names: Sequence[str], earliest_mjd: float) -> list[Journal]:
    """These objects' journals, as alerts from `earliest_mjd` on need them; empty if unknown.

    What is damaged is left out with a warning, and removed by the next `write`.
    """
    journals = {name: Journal(name) for name in names}
    sealed = []
    damaged = set()
    rows = database.select(OBJECTS, list(OBJECTS.columns), "name", names)
    for name, written, alerted, last_mjd, next_part, cells, checksum, sightings, reports in rows:
        journal = journals[name]
        journal.written = written
        journal._stored_days = (written, alerted)
        journal.last_mjd = last_mjd
        journal.next_part = next_part
        journal.cells = cells
        if checksum == _checksum(sightings, reports):
            journal.sightings = sightings
            journal.reports = reports
        else:
            damaged.add(name)
        if next_part:
            sealed.append(name)

    # A neighbour's tail may be sealed meanwhile. Read in this order, it shows twice at worst.
    rows = database.select(PARTS, Part._fields, "name", sealed, ("needed_until", earliest_mjd))
    for part in sorted(map(Part._make, rows)):
        journal = journals[part.name]
        if part.checksum == _checksum(part.sightings, part.reports):
            journal.parts.append(part)
        else:
            journal.removed += (part,)
            damaged.add(part.name)
    for name in sorted(damaged):
        _note_damage(database, journals[name])
    return list(journals.values())


def stored_sizes(database: Database, names: Sequence[str], earliest_mjd: float) -> list[Row]:
    """The name and the number of reports of each part that `read` would give."""
    return database.select(PARTS, ("name", "size"), "name", names, ("needed_until", earliest_mjd))


def write(database: Database, journals: Iterable[Journal], today: int) -> None:
    """Store what was added to journals, which are locked, and move `written` up to `today`."""
    new: list[Row] = []
    redated: list[Row] = []
    grown: list[Row] = []
    added: list[Part] = []
    removed: list[Part] = []
    for journal in journals:
        journal.written = max(journal.written, today)
        days = journal.written, journal.alerted()
        if not journal.changed and days == journal._stored_days:
            continue
        if len(journal.sightings) + len(journal.reports) > TAIL_BYTES:
            journal._seal()
        added += journal.added
        removed += journal.removed
        tail = journal._tail()
        if days == journal._stored_days:  # SQLite rewrites the index of any column that is set
            grown.append((journal.name, *tail))
        else:
            (redated if journal._stored_days else new).append((journal.name, *days, *tail))
    database.update(OBJECTS, _TAIL_COLUMNS, grown)
    database.update(OBJECTS, list(OBJECTS.columns), redated)
    database.insert(OBJECTS, new)
    database.delete(PARTS, PARTS.key, [part[: len(PARTS.key)] for part in removed])
    database.insert(PARTS, added)
    for part in added:
        if part.needed_until < math.inf:
            database.execute(_FORGET_SUPERSEDED, [part.name, part.name, math.inf])


def delete(database: Database, cells: Mapping[str, bytes]) -> None:
    """Remove objects, which are locked. `cells` has each one's column of that name."""
    places = [(cell, name) for name, packed in cells.items() for cell in _unpack_cells(packed)]
    database.delete(PLACES, ("cell", "name"), places)
    for table in (PARTS, OBJECTS):
        database.delete(table, ("name",), [(name,) for name in cells])


def _unpack_cells(cells: bytes) -> list[int]:
    """The cells in which an object has a place, from its row."""
    return [cell for (cell,) in _CELL.iter_unpack(cells[: len(cells) - len(cells) % _CELL.size])]


def _checksum(sightings: bytes, reports: bytes) -> int:
    return crc32(reports, crc32(sightings, len(sightings)))


def _note_damage(database: Database, journal: Journal) -> None:
    journal.changed = True
    log.warning(
        "Some stored points of %s are damaged in %s, and are left out. "
        "Its next alerts restore those that they carry.",
        journal.name if journal.is_public() else "an object that may be private",
        database.where,
    )
