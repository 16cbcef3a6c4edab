"""Writing to the page's store: packets, the sources that they make, forecasts and cutouts."""

from __future__ import annotations

import hashlib
import itertools
import math
import secrets
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import pyarrow as pa

from broker_module import filters
from broker_module.avro.writer import encode
from broker_module.compiled.arrow import as_numpy
from broker_module.errors import InputError
from broker_module.packets.reading import DICT_ROWS, to_batch
from broker_module.packets.schema import AVRO_TEXT
from broker_module.schema.epochs import SECONDS_A_DAY
from broker_module.targets.choices import USUAL_FILTERS
from broker_module.targets.request import MAX_FILTERS, STALE_DAYS
from broker_module.targets.sightings import SurveyObject, reports_of
from broker_module.targets.sources import of_sources, public_only, sources_of
from broker_module.targets.stream_end import StreamEnd
from broker_module.targets.summaries import SUMMARY, summarise
from broker_module.version import __version__
from broker_module.web import format_1
from broker_module.web.cutouts import Cutouts
from broker_module.web.database import FORECAST, Database, StoreError
from broker_module.web.objects import (
    ObjectRow,
    free_ids,
    next_revision,
    packed,
    packed_identity,
    unpacked,
    vacate,
    with_matches,
    write_rows,
)
from broker_module.web.packet_log import (
    Arrival,
    forget_superseded,
    hold,
    next_packet,
    note_lost_until,
    summaries_of,
)

MAX_FORECASTS = 200  # kept for one object
MAX_SUPERSEDED = 300_000  # packets that a topic's store keeps for past nights: a night of ZTF
_AT_ONCE = 5000  # objects or packets
_NONE: Mapping[Any, Any] = MappingProxyType({})


class StoreOptions(NamedTuple):
    """What the operator chose."""

    path: Path
    filters: Sequence[str] = ()  # beside the built-in ones
    private: bool = False  # whether to take packets that hold private photometry
    keep_days: float = 30.0

    @property
    def filter_names(self) -> list[str]:
        """The filters that each packet is put through as it arrives."""
        return list(dict.fromkeys([*USUAL_FILTERS, *filters.BUILT_IN, *self.filters]))


class Store:
    """Takes packets in any order, and again. `group` is the Kafka group that fills this store."""

    def __init__(self, options: StoreOptions) -> None:
        self.options = options
        self._filters = list(map(filters.load, options.filter_names))
        if len(self._filters) > MAX_FILTERS:
            raise InputError(f"a page can have at most {MAX_FILTERS} filters")
        self._recipe = [__version__, str(SUMMARY), *map(_fingerprint, options.filter_names)]
        self.database = Database(options.path)
        try:
            with self.database.transaction(write=True):
                self._take_over()
        except BaseException:
            self.close()
            raise

    def _take_over(self) -> None:
        database = self.database
        notes = database.notes()
        check_privacy(notes, self.options)
        self.group = notes.get("group") or f"rainbow-page-{secrets.token_hex(6)}"
        text = AVRO_TEXT.encode()
        database.execute("INSERT OR IGNORE INTO schemas (text) VALUES (?)", (text,))
        self._schema = database.value("SELECT id FROM schemas WHERE text = ?", text)
        if database.format == 1:
            format_1.upgrade(database, self._write)
            note_lost_until(database, stream_end(database).mjd)  # it held only the latest packets
        elif notes.get("recipe") != self._recipe:
            database.add_classes()
            self._summarise_again()
        database.note(
            recipe=self._recipe,
            private=self.options.private,
            group=self.group,
            trouble=None,
            ended=False,
        )

    def close(self) -> None:
        """Close the file."""
        self.database.close()

    def add(
        self,
        packets: pa.RecordBatch,
        cutouts: Mapping[int, Cutouts] | None = None,
        until: float = math.inf,
    ) -> None:
        """Store a batch, but for packets after `until`. `cutouts` go by their alerts' ids."""
        private = self.options.private
        if not private:  # not even the time of their arrival is noted
            packets = public_only(packets)
        if not len(packets):
            return
        packets = of_sources(packets, until)
        now = time.time()
        with self.database.transaction(write=True):
            notes = self.database.notes()
            if notes["recipe"] != self._recipe or notes["private"] != private:
                raise StoreError(f"another `serve` has taken {self.options.path} over")
            if len(packets):
                self._write(packets, now, cutouts or {}, until)
            if False in packets.column("public").to_pylist():
                self.database.note(holds_private=True)
            self.database.note(last_packet=now)

    def note_trouble(self, trouble: str | None) -> None:
        """Tell the page why the topic cannot be read, or that it can."""
        with self.database.transaction():
            noted = self.database.notes()["trouble"]
        if noted != trouble:
            with self.database.transaction(write=True):
                self.database.note(trouble=trouble)

    def note_end(self) -> None:
        """Tell the page that no more packets will come."""
        with self.database.transaction(write=True):
            self.database.note(ended=True)

    def forget_superseded(self) -> int:
        """Forget some of the oldest packets beyond MAX_SUPERSEDED; returns how many."""
        with self.database.transaction(write=True):
            return forget_superseded(self.database, MAX_SUPERSEDED, _AT_ONCE)

    def forget_stale(self) -> int:
        """Forget some objects whose sources had no packet for `keep_days`; returns how many."""
        database = self.database
        oldest = "SELECT name, written FROM objects WHERE name NOT NULL ORDER BY revision LIMIT ?"
        since = time.time() - self.options.keep_days * SECONDS_A_DAY
        with database.transaction(write=True):
            found = database.execute(oldest, (_AT_ONCE,)).fetchall()
            stale = [name for name, written in found if written < since]
            rows = with_matches(database, stale)
            gone = [rows.pop(name) for name in stale]
            vacate(database, gone)
            end_mjd = stream_end(database).mjd
            if gone:
                last_seen = max(unpacked(row.sightings).sightings[0].mjd for row in gone)
                note_lost_until(database, min(last_seen + STALE_DAYS, end_mjd))
            self._write_again(rows, end_mjd)
        return len(stale)

    def _write(
        self,
        packets: pa.RecordBatch,
        now: float,
        cutouts: Mapping[int, Cutouts],
        until: float = math.inf,
    ) -> None:
        database = self.database
        reports = reports_of(packets, until, next_packet(database))
        end = stream_end(database)
        before = end.mjd
        end.add(packets, reports)
        database.note(newest_alerts=end.alerts)

        heard = dict.fromkeys(report.name for report in reports)
        matched = [other for report in reports for other in report.sighting.others]
        query = "SELECT name FROM objects WHERE leap_mjd > ? AND leap_mjd <= ?"
        overtaken = [name for (name,) in database.execute(query, sorted([before, end.mjd]))]
        rows = with_matches(database, [*heard, *matched, *overtaken])
        objects = {name: unpacked(row.sightings) for name, row in rows.items()}
        ids = {name: row.id for name, row in rows.items()}
        new = [name for name in heard if name not in rows]
        ids.update(zip(new, free_ids(database, len(new))))
        objects.update((name, SurveyObject()) for name in new)

        summaries, _ = summarise(packets, self._filters)
        arrivals = [
            Arrival(report, summary.tobytes(), self._schema, avro)
            for report, summary, avro in zip(reports, summaries, encode(packets).records())
        ]
        hold(database, arrivals, objects, ids, end.mjd)
        self._write_objects(objects, rows, ids, end.mjd, dict.fromkeys(heard, now))
        self._write_forecasts(packets, [ids[report.name] for report in reports])
        # An alert with no cutouts leaves those of an earlier one.
        database.executemany(
            """INSERT OR REPLACE INTO cutouts SELECT ?1, ?2, ?3, ?4, ?5
               WHERE NOT EXISTS (SELECT 1 FROM cutouts WHERE object = ?1 AND mjd > ?2)""",
            (
                (ids[name], sighting.mjd, *cutouts[sighting.alert_id])
                for name, sighting, _ in reports
                if sighting.alert_id in cutouts
                and sighting.mjd <= objects[name].standing(end.mjd).sighting.mjd
            ),
        )

    def _write_objects(
        self,
        objects: Mapping[str, SurveyObject],
        rows: Mapping[str, ObjectRow],
        ids: Mapping[str, int],
        end_mjd: float,
        heard: Mapping[str, float] = _NONE,
    ) -> None:
        """Make sources of the objects, and write those that differ from their stored `rows`.

        `heard` says when each object that has new packets got them.
        """
        sources = list(sources_of(objects, end_mjd))
        summaries = summaries_of(self.database, sources)
        revision = next_revision(self.database)
        changed = []
        for source, summary in zip(sources, summaries):
            first = source.members[0]
            written = max(heard.get(name) or rows[name].written for name in source.members)
            for name in source.members:
                leads = name == first
                row = ObjectRow(
                    ids[name],
                    revision,
                    written,
                    name,
                    ids[first],
                    source.latest.packet if leads else None,
                    objects[name].leap_mjd,
                    packed(objects[name]),
                    packed_identity(name, source.identity) if leads else None,
                    summary.tobytes() if leads else None,
                )
                if name in heard or row != rows[name]._replace(revision=revision):
                    changed.append(row)
        write_rows(self.database, changed, rows)

    def _write_again(self, rows: Mapping[str, ObjectRow], end_mjd: float) -> None:
        """Make sources anew of stored objects, whose matches must be among them."""
        objects = {name: unpacked(row.sightings) for name, row in rows.items()}
        self._write_objects(objects, rows, {name: row.id for name, row in rows.items()}, end_mjd)

    def _write_forecasts(self, packets: pa.RecordBatch, objects: Sequence[int]) -> None:
        names = ("mjd", "alert_id", *FORECAST)
        forecasts = zip(objects, *(packets.column(name).to_pylist() for name in names))
        has_forecast = as_numpy(packets.column("peak_mjd").is_valid())
        self.database.executemany(
            f"INSERT OR REPLACE INTO forecasts (object, {', '.join(names)}) "
            f"VALUES (?{', ?' * len(names)})",
            itertools.compress(forecasts, has_forecast),
        )
        self.database.executemany(
            f"""DELETE FROM forecasts WHERE object = ?1 AND mjd <= (SELECT mjd FROM forecasts
                WHERE object = ?1 ORDER BY mjd DESC LIMIT 1 OFFSET {MAX_FORECASTS})""",
            zip(set(itertools.compress(objects, has_forecast))),
        )

    def _summarise_again(self) -> None:
        """Summaries are only a digest of the packets, made anew for a new release or filter."""
        database = self.database
        held = [number for (number,) in database.execute("SELECT id FROM packets")]
        for start in range(0, len(held), DICT_ROWS):
            some = held[start : start + DICT_ROWS]
            summaries, _ = summarise(to_batch(database.packets(some)), self._filters)
            database.executemany(
                "UPDATE packets SET summary = ? WHERE id = ?",
                zip((summary.tobytes() for summary in summaries), some),
            )
        names = [
            name for (name,) in database.execute("SELECT name FROM objects WHERE name NOT NULL")
        ]
        end_mjd = stream_end(database).mjd
        for start in range(0, len(names), _AT_ONCE):
            self._write_again(with_matches(database, names[start : start + _AT_ONCE]), end_mjd)


def stream_end(database: Database) -> StreamEnd:
    """How far the stored stream has come."""
    return StreamEnd(database.notes().get("newest_alerts", ()))


def check_privacy(notes: Mapping[str, Any], options: StoreOptions) -> None:
    """Refuse a store that holds private packets, unless they are asked for."""
    if notes.get("holds_private") and not options.private:
        raise StoreError(
            f"{options.path} holds private packets: give --private, or another --store"
        )


def _fingerprint(spec: str) -> str:
    """A filter's name and, if it is the user's, a digest of its file."""
    home = spec.rpartition(":")[0]
    path = Path(getattr(sys.modules.get(home), "__file__", None) or home)
    return f"{spec} {hashlib.sha256(path.read_bytes()).hexdigest()}" if path.is_file() else spec
