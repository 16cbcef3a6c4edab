"""Writing to the page's store: each source's latest packet, past forecasts and cutouts."""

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

import numpy as np
import pyarrow as pa

from broker_module import filters
from broker_module.avro.writer import encode
from broker_module.errors import InputError
from broker_module.packets.reading import DICT_ROWS, to_batch
from broker_module.packets.schema import AVRO_TEXT
from broker_module.schema.epochs import SECONDS_A_DAY
from broker_module.targets.choices import USUAL_FILTERS
from broker_module.targets.request import MAX_FILTERS
from broker_module.targets.sightings import SurveyObject, reports_of
from broker_module.targets.sources import Source, of_sources, public_only, sources_of
from broker_module.targets.stream_end import StreamEnd
from broker_module.targets.summaries import SUMMARY, identify, summarise
from broker_module.version import __version__
from broker_module.web import format_1
from broker_module.web.cutouts import Cutouts
from broker_module.web.database import FORECAST, Database, StoreError
from broker_module.web.objects import (
    ObjectRow,
    free_ids,
    hold,
    identities_of,
    latest_packets,
    next_revision,
    packed,
    packed_identity,
    vacate,
    with_matches,
    write_rows,
)

MAX_FORECASTS = 200  # kept for one object
_FORGET_AT_ONCE = 5000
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
        elif notes.get("recipe") != self._recipe:
            database.add_classes()
            self._summarise_again()
        database.note(
            recipe=self._recipe, private=self.options.private, group=self.group, trouble=None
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

    def forget_stale(self) -> int:
        """Forget some objects whose sources had no packet for `keep_days`; returns how many."""
        database = self.database
        oldest = "SELECT name, written FROM objects WHERE name NOT NULL ORDER BY revision LIMIT ?"
        since = time.time() - self.options.keep_days * SECONDS_A_DAY
        with database.transaction(write=True):
            found = database.execute(oldest, (_FORGET_AT_ONCE,)).fetchall()
            stale = [name for name, written in found if written < since]
            rows, objects = with_matches(database, stale)
            vacate(database, [rows.pop(name) for name in stale])
            remaining = {name: objects[name] for name in rows}
            ids = {name: row.id for name, row in rows.items()}
            self._write_objects(remaining, rows, ids, stream_end(database).mjd)
        return len(stale)

    def _write(
        self,
        packets: pa.RecordBatch,
        now: float,
        cutouts: Mapping[int, Cutouts],
        until: float = math.inf,
    ) -> None:
        database = self.database
        reports = reports_of(packets, until, first_packet=-len(packets))  # as `hold` asks
        end = stream_end(database)
        before = end.mjd
        end.add(packets, reports)
        database.note(newest_alerts=end.alerts)

        heard = dict.fromkeys(report.name for report in reports)
        matched = [other for report in reports for other in report.sighting.others]
        query = "SELECT name FROM objects WHERE leap_mjd > ? AND leap_mjd <= ?"
        overtaken = [name for (name,) in database.execute(query, sorted([before, end.mjd]))]
        rows, objects = with_matches(database, [*heard, *matched, *overtaken])
        ids = {name: row.id for name, row in rows.items()}
        new = [name for name in heard if name not in rows]
        ids.update(zip(new, free_ids(database, len(new))))
        objects.update((name, SurveyObject()) for name in new)

        arrived = hold(database, reports, objects, ids)
        records = encode(packets).records()
        database.executemany(
            "INSERT OR REPLACE INTO held_packets VALUES (?, ?, ?)",
            ((place, self._schema, records[row]) for place, row in arrived.items()),
        )
        summaries, _ = summarise(packets, self._filters)
        fresh = {place: summaries[row].tobytes() for place, row in arrived.items()}
        self._write_objects(objects, rows, ids, end.mjd, fresh, dict.fromkeys(heard, now))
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
        fresh: Mapping[int, bytes] = _NONE,
        heard: Mapping[str, float] = _NONE,
    ) -> None:
        """Make sources of the objects, and write those that differ from their stored `rows`.

        `fresh` has new packets' summaries, by place, and `heard` when their objects got them.
        """
        sources = list(sources_of(objects, end_mjd))
        stored = {row.packet: row.summary for row in rows.values() if row.summary}
        summaries = self._summaries(sources, {**stored, **fresh})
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

    def _summaries(self, sources: Sequence[Source], known: dict[Any, bytes]) -> np.ndarray:
        """Of these sources. A packet that has no `known` summary is read again."""
        places = [source.latest.packet or 0 for source in sources]
        unknown = [place for place in places if place not in known]
        for start in range(0, len(unknown), DICT_ROWS):
            some = unknown[start : start + DICT_ROWS]
            made, _ = summarise(to_batch(self.database.packets(some)), self._filters)
            known.update(zip(some, (summary.tobytes() for summary in made)))
        summaries = np.frombuffer(bytearray().join(known[place] for place in places), SUMMARY)
        identify(summaries, [source.identity for source in sources])
        return summaries

    def _write_forecasts(self, packets: pa.RecordBatch, objects: Sequence[int]) -> None:
        names = ("mjd", "alert_id", *FORECAST)
        forecasts = zip(objects, *(packets.column(name).to_pylist() for name in names))
        fitted = [status == "ok" for status in packets.column("status").to_pylist()]
        self.database.executemany(
            f"INSERT OR REPLACE INTO forecasts (object, {', '.join(names)}) "
            f"VALUES (?{', ?' * len(names)})",
            itertools.compress(forecasts, fitted),
        )
        self.database.executemany(
            f"""DELETE FROM forecasts WHERE object = ?1 AND mjd <= (SELECT mjd FROM forecasts
                WHERE object = ?1 ORDER BY mjd DESC LIMIT 1 OFFSET {MAX_FORECASTS})""",
            zip(set(itertools.compress(objects, fitted))),
        )

    def _summarise_again(self) -> None:
        """Summaries are only a digest of the packets, made anew for a new release or filter."""
        database = self.database
        held = database.execute("SELECT id FROM objects WHERE summary NOT NULL").fetchall()
        for start in range(0, len(held), DICT_ROWS):
            sources = [source for (source,) in held[start : start + DICT_ROWS]]
            summaries, _ = summarise(to_batch(latest_packets(database, sources)), self._filters)
            identify(summaries, identities_of(database, sources))
            database.executemany(
                "UPDATE objects SET summary = ? WHERE id = ?",
                zip((summary.tobytes() for summary in summaries), sources),
            )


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
