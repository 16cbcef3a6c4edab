"""Writing to the page's store: each source's latest packet, past forecasts and cutouts."""

from __future__ import annotations

import hashlib
import itertools
import json
import math
import secrets
import sys
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from broker_module import filters
from broker_module.avro.writer import encode
from broker_module.compiled.arrow import as_numpy, numbers
from broker_module.errors import InputError
from broker_module.packets.reading import DICT_ROWS, to_batch
from broker_module.packets.schema import AVRO_TEXT
from broker_module.schema.epochs import SECONDS_A_DAY
from broker_module.targets import dates
from broker_module.targets.latest import of_sources, sources_of
from broker_module.targets.request import BEFORE_PEAK, STALE_DAYS
from broker_module.targets.summaries import MAX_FILTERS, SUMMARY, summarise
from broker_module.version import __version__
from broker_module.web.cutouts import Cutouts
from broker_module.web.database import FORECAST, Database, StoreError

MAX_FORECASTS = 200  # kept for one source
_FORGET_AT_ONCE = 5000


class StoreOptions(NamedTuple):
    """What the operator chose."""

    path: Path
    filters: Sequence[str] = ()  # beside the built-in ones
    private: bool = False  # whether to take packets that hold private photometry
    keep_days: float = 30.0

    @property
    def filter_names(self) -> list[str]:
        """The filters that each packet is put through as it arrives."""
        return list(dict.fromkeys([*BEFORE_PEAK, *filters.BUILT_IN, *self.filters]))


@dataclass
class _Source:
    """What a batch and the store hold of one source."""

    rows: list[int] = field(default_factory=list)  # of the batch
    stored: dict[int, tuple[float, int]] = field(default_factory=dict)  # id: its latest alert


class Store:
    """Takes packets in any order, and again. `group` is the Kafka group that fills this store."""

    def __init__(self, options: StoreOptions) -> None:
        self._options, self._filters = options, list(map(filters.load, options.filter_names))
        if len(self._filters) > MAX_FILTERS:
            raise InputError(f"a page can have at most {MAX_FILTERS} filters")
        self._recipe = [__version__, str(SUMMARY), *map(_fingerprint, options.filter_names)]
        self.database = database = Database(options.path)
        with database.transaction(write=True):
            notes = database.notes()
            if notes.get("holds_private") and not options.private:
                raise StoreError(
                    f"{options.path} holds private packets: give --private, or another --store"
                )
            self.group = notes.get("group") or f"rainbow-page-{secrets.token_hex(6)}"
            text = AVRO_TEXT.encode()
            database.execute("INSERT OR IGNORE INTO schemas (text) VALUES (?)", (text,))
            self._schema = database.value("SELECT id FROM schemas WHERE text = ?", text)
            if notes.get("recipe") != self._recipe:
                self._summarise_again()
            database.note(recipe=self._recipe, group=self.group, trouble=None)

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
        if not len(packets):
            return
        private = np.array([public is False for public in packets.column("public").to_pylist()])
        hidden = private & (not self._options.private)
        wanted = of_sources(packets, until) & ~hidden
        newest = int(as_numpy(packets.column("mjd")).argmax())
        made = dates.mjd_of(packets.column("processed_at")[newest].as_py())
        replayed = made - packets.column("mjd")[newest].as_py() > STALE_DAYS
        packets = packets if wanted.all() else packets.filter(numbers(wanted))
        with self.database.transaction(write=True):
            notes = self.database.notes()
            if notes["recipe"] != self._recipe:
                raise StoreError(f"another `serve` has taken {self._options.path} over")
            if len(packets):
                self._write(packets, cutouts or {})
            self.database.note(
                last_packet=time.time(),
                replayed=replayed,
                n_private=notes.get("n_private", 0) + int(hidden.sum()),
                holds_private=notes.get("holds_private") or bool((private & wanted).any()),
            )

    def forget_stale(self) -> int:
        """Forget some of the sources that have had no packet for `keep_days`; returns how many."""
        oldest = "SELECT id, written FROM sources WHERE summary NOT NULL ORDER BY revision LIMIT ?"
        since = time.time() - self._options.keep_days * SECONDS_A_DAY
        with self.database.transaction(write=True):
            found = self.database.execute(oldest, (_FORGET_AT_ONCE,)).fetchall()
            stale = [source for source, written in found if written < since]
            self._vacate(stale, self._next_revision())
        return len(stale)

    def _write(self, packets: pa.RecordBatch, cutouts: Mapping[int, Cutouts]) -> None:
        database, revision, now = self.database, self._next_revision(), time.time()
        ids, mjds, alert_ids = (
            packets.column(name).to_pylist() for name in ("matched_ids", "mjd", "alert_id")
        )
        alerts = list(zip(mjds, alert_ids))
        sources, known_names = self._sources(ids)
        vacant = "SELECT id FROM sources WHERE summary IS NULL LIMIT ?"
        new_ids = itertools.chain(
            [source for (source,) in database.execute(vacant, (len(sources),)).fetchall()],
            itertools.count(database.value("SELECT coalesce(max(id) + 1, 0) FROM sources")),
        )
        source_of, latest = [0] * len(packets), {}
        for source in sources:
            stored = sorted(source.stored, key=source.stored.__getitem__)
            number = stored.pop() if stored else next(new_ids)
            for other in stored:
                self._merge(other, number, revision)
            newest = max(reversed(source.rows), key=alerts.__getitem__)
            if alerts[newest] >= source.stored.get(number, alerts[newest]):
                latest[number] = newest
            for row in source.rows:
                source_of[row] = number

        summaries, records = summarise(packets, self._filters)[0], encode(packets).records()
        database.executemany(
            "INSERT OR REPLACE INTO sources VALUES (?, ?, ?, ?, ?, ?)",
            (
                (n, revision, now, *alerts[row], summaries[row].tobytes())
                for n, row in latest.items()
            ),
        )
        database.executemany(
            "INSERT OR REPLACE INTO packets VALUES (?, ?, ?)",
            ((n, self._schema, records[row]) for n, row in latest.items()),
        )
        database.executemany(
            "INSERT OR REPLACE INTO cutouts VALUES (?, ?, ?, ?, ?)",
            (
                (n, mjds[r], *cutouts[alert_ids[r]])
                for n, r in latest.items()
                if alert_ids[r] in cutouts
            ),
        )
        database.executemany(
            "INSERT OR IGNORE INTO names VALUES (?, ?)",
            (
                (name, n)
                for names, n in zip(ids, source_of)
                for name in names
                if name not in known_names
            ),
        )
        forecasts = zip(
            source_of, mjds, alert_ids, *(packets.column(n).to_pylist() for n in FORECAST)
        )
        fitted = [status == "ok" for status in packets.column("status").to_pylist()]
        database.executemany(
            f"INSERT OR REPLACE INTO forecasts VALUES (?, ?, ?{', ?' * len(FORECAST)})",
            itertools.compress(forecasts, fitted),
        )
        database.executemany(
            f"""DELETE FROM forecasts WHERE source = ?1 AND mjd <= (SELECT mjd FROM forecasts
                WHERE source = ?1 ORDER BY mjd DESC LIMIT 1 OFFSET {MAX_FORECASTS})""",
            ((source_of[s.rows[0]],) for s in sources if s.stored or len(s.rows) > MAX_FORECASTS),
        )

    def _sources(self, ids: list[list[str]]) -> tuple[list[_Source], set[str]]:
        """The sources that packets with these ids are of, and the ids that are stored already."""
        known = self.database.execute(
            """SELECT name, id, mjd, alert_id FROM names JOIN sources ON source = id
               WHERE name IN (SELECT value FROM json_each(?))""",
            (json.dumps([name for names in ids for name in names]),),
        ).fetchall()
        labels = sources_of([*ids, *((name, number) for name, number, *_ in known)])
        sources: dict[int, _Source] = defaultdict(_Source)
        for row in range(len(ids)):
            sources[labels[row]].rows.append(row)
        for label, (_, number, mjd, alert_id) in zip(labels[len(ids) :], known):
            sources[label].stored[number] = mjd, alert_id
        return list(sources.values()), {name for name, *_ in known}

    def _merge(self, source: int, heir: int, revision: int) -> None:
        for table in ("names", "forecasts", "cutouts"):
            statement = f"UPDATE OR IGNORE {table} SET source = ? WHERE source = ?"
            self.database.execute(statement, (heir, source))
        self._vacate([source], revision)

    def _vacate(self, sources: list[int], revision: int) -> None:
        for table in ("names", "packets", "forecasts", "cutouts"):
            self.database.executemany(f"DELETE FROM {table} WHERE source = ?", zip(sources))
        self.database.executemany(
            "UPDATE sources SET summary = NULL, revision = ? WHERE id = ?",
            ((revision, source) for source in sources),
        )

    def _next_revision(self) -> int:
        return self.database.value("SELECT coalesce(max(revision), 0) + 1 FROM sources")

    def _summarise_again(self) -> None:
        """Summaries are only a digest of the packets, made anew for a new release or filter."""
        held = self.database.execute("SELECT id FROM sources WHERE summary NOT NULL").fetchall()
        for start in range(0, len(held), DICT_ROWS):
            sources = [source for (source,) in held[start : start + DICT_ROWS]]
            summaries, _ = summarise(to_batch(self.database.packets(sources)), self._filters)
            self.database.executemany(
                "UPDATE sources SET summary = ? WHERE id = ?",
                zip((summary.tobytes() for summary in summaries), sources),
            )


def _fingerprint(spec: str) -> str:
    """A filter's name and, if it is the user's, a digest of its file."""
    home = spec.rpartition(":")[0]
    path = Path(getattr(sys.modules.get(home), "__file__", None) or home)
    return f"{spec} {hashlib.sha256(path.read_bytes()).hexdigest()}" if path.is_file() else spec
