"""What the page shows, read from the store: lists, single sources, and the stream's state."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import erfa
import numpy as np
import pyarrow as pa

from broker_module.errors import RainbowError
from broker_module.packets.reading import to_dicts
from broker_module.packets.schema import ARROW_SCHEMA
from broker_module.schema.surveys import ALERT_SURVEYS
from broker_module.tables.angles import position_in
from broker_module.targets import dates
from broker_module.targets.catalogue import MATCH_ARCSEC, Catalogue
from broker_module.targets.positions import sexagesimal
from broker_module.targets.request import STALE_DAYS, Request
from broker_module.targets.rows import NEEDED, as_sources, describe
from broker_module.targets.selection import Sky, choose, rank
from broker_module.targets.sites import SITES
from broker_module.targets.sources import Identity
from broker_module.targets.times import When, when_of
from broker_module.version import __version__
from broker_module.web import pictures
from broker_module.web.cutouts import Cutouts, grey_levels
from broker_module.web.database import FORECAST, Database, json_of
from broker_module.web.index import Index
from broker_module.web.links import links_of
from broker_module.web.objects import identities_of, latest_packets
from broker_module.web.queries import ListQuery, SourceQuery
from broker_module.web.refit import refit
from broker_module.web.store import StoreOptions, check_privacy

MAX_NAMES_FOUND = 5000
# The rows of a source's objects, up to its latest packet.
_OWN = """object IN (SELECT id FROM objects WHERE name IN (SELECT value FROM json_each(?)))
    AND mjd <= ?"""
# Every id with its source. One that has sent no packet goes with an object that it was matched to.
_NAMES = """(SELECT name, source FROM objects UNION ALL
    SELECT other, source FROM matches JOIN objects ON id = object
    WHERE NOT EXISTS (SELECT 1 FROM objects WHERE name = other))"""
_NEEDED = pa.schema([ARROW_SCHEMA.field(name) for name in NEEDED])


class UnknownSourceError(RainbowError):
    """The store holds no source of that id."""


class PageOptions(NamedTuple):
    """What the operator chose."""

    site: str | None = None
    catalogue: Catalogue | None = None
    at: str | None = None  # as for `targets`
    topic: str | None = None
    simulated: bool = False


class StoreReader:
    """Answers in the shapes of `answers.py`, from any thread."""

    def __init__(self, store: StoreOptions, page: PageOptions) -> None:
        self._store = store
        self._page = page
        self._database = Database(store.path)
        self._index = Index(store.filter_names, page.catalogue)
        self._lock = threading.Lock()
        self.catch_up()

    def close(self) -> None:
        """Close the store."""
        with self._lock:
            self._database.close()

    def catch_up(self) -> None:
        """Read what has arrived, so that the next visitor need not wait for it."""
        with self._reading():
            pass

    def status(self) -> dict[str, Any]:
        """What the store holds, and how its stream is doing."""
        with self._reading():
            index = self._index
            notes = self._database.notes()
            archive = self._is_archive()
            arrived = notes.get("last_packet")
            private = ~index.columns["public"][index.rows] if self._store.private else ()
            mjd = index.columns["mjd"]
            return {
                "version": __version__,
                "revision": index.revision,
                "n_sources": len(index.rows),
                "n_private": int(np.count_nonzero(private)),
                "newest_mjd": index.newest_mjd,
                "as_of_mjd": self._when(Request()).as_of,
                "archive": archive,
                "busiest_nights": _busiest(mjd[mjd <= index.end.mjd]) if archive else {},
                "simulated": self._page.simulated,
                "topic": self._page.topic,
                "quiet_seconds": arrived and time.time() - arrived,
                "trouble": notes.get("trouble"),
                "filters": self._index.filter_names,
                "site": self._page.site,
                "sites": {key: site.name for key, site in SITES.items()},
            }

    def targets(self, query: ListQuery) -> dict[str, Any]:
        """A part of a night's list."""
        with self._reading():
            index = self._index
            when = self._when(query)
            named = {name: self._source_of(name) for name in query.id}
            sky = Sky(
                index.columns, index.rows, index.end.mjd, partial(index.passing, query.filter)
            )
            max_age = math.inf
            if named or (query.search or "").strip():
                rows = (
                    [row for row in named.values() if row is not None]
                    if named
                    else self._found(query)
                )
                sky = sky._replace(rows=np.unique(rows).astype(int))
                choice = rank(sky, query, when, query.offset + query.limit)
            else:
                max_age = query.age_limit
                choice = choose(sky, query, when, query.offset + query.limit)
            sources = choice.rows[query.offset :].tolist()
            packets = latest_packets(self._database, sources)
            identities = identities_of(self._database, sources)
            revision = index.revision
        return {
            "count": choice.n_targets,
            "targets": self._rows(
                packets, identities, query, when, query.pictures, query.offset + 1
            ),
            "left_out": choice.left_out,
            "max_age": max_age if math.isfinite(max_age) else None,
            "unknown_ids": [name for name, row in named.items() if row is None],
            "revision": revision,
            **_times(when),
        }

    def packet(self, name: str) -> dict[str, Any]:
        """A source's latest packet."""
        with self._reading():
            return latest_packets(self._database, [self._known(name)])[0]

    def source(self, query: SourceQuery) -> dict[str, Any]:
        """All that is known of one source."""
        past = ("mjd", *FORECAST)
        with self._reading():
            source = self._known(query.id)
            when = self._when(query)
            [packet] = latest_packets(self._database, [source])
            [identity] = identities_of(self._database, [source])
            own = json_of(identity.ids), packet["mjd"]
            forecasts = self._database.execute(
                f"SELECT DISTINCT {', '.join(past)} FROM forecasts WHERE {_OWN} ORDER BY mjd", own
            ).fetchall()
            images = self._database.execute(
                f"SELECT mjd, {', '.join(Cutouts._fields)} FROM cutouts WHERE {_OWN} "
                "ORDER BY mjd DESC",
                own,
            ).fetchone()
        cutouts = None
        if images:
            mjd, *files = images
            cutouts = {"mjd": mjd, **dict(zip(Cutouts._fields, map(grey_levels, files)))}
        return {
            "target": self._rows([packet], [identity], query, when, True, 1)[0],
            "packet": {**packet, "alert_id": str(packet["alert_id"])},
            "outlook": pictures.outlook_by_band(packet),
            **refit(packet),
            "forecasts": [dict(zip(past, row)) for row in forecasts],
            "cutouts": cutouts,
            "links": [] if self._page.simulated else links_of(packet, identity.ids),
            **_times(when),
        }

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Inside, the index and the file agree, whatever is being written."""
        with self._lock, self._database.transaction():
            check_privacy(self._database.notes(), self._store)
            self._index.catch_up(self._database)
            yield

    def _is_archive(self) -> bool:
        """Files or a replay of past nights. A stream that has stopped must not pass for one."""
        newest = self._index.newest_mjd
        if self._page.at or newest is None or abs(dates.now() - newest) <= STALE_DAYS:
            return False
        last = self._index.end.last
        return not (self._page.topic and last and last.confirmed)

    def _when(self, request: Request) -> When:
        at = self._page.at or (None if self._is_archive() else "now")
        return when_of(request, at, self._index.end.mjd)

    def _source_of(self, name: str) -> int | None:
        names = [name, *(f"{survey}:{name}" for survey in ALERT_SURVEYS)]
        query = f"SELECT source FROM {_NAMES} WHERE name IN ({', '.join('?' * len(names))})"
        return self._database.value(query, *names)

    def _known(self, name: str) -> int:
        if (source := self._source_of(name)) is None:
            raise UnknownSourceError(
                f"there is no source {name!r:.60}: it has had no packet, or none for a long time"
            )
        return source

    def _found(self, query: ListQuery) -> Sequence[int]:
        text = (query.search or "").strip()
        catalogue = self._page.catalogue
        if position := position_in(text):
            return self._index.near(*position, query.radius).tolist()
        if catalogue and len(places := catalogue.named(text)) == 1:
            return self._index.near(*np.degrees(erfa.c2s(places[0])), MATCH_ARCSEC).tolist()
        if (source := self._source_of(text)) is not None:
            return [source]
        literal = "".join(f"\\{letter}" if letter in "\\%_" else letter for letter in text)
        found = self._database.execute(
            r"""SELECT source FROM objects WHERE id IN (
                SELECT id FROM objects WHERE name LIKE ?1 ESCAPE '\' UNION ALL
                SELECT object FROM matches WHERE other LIKE ?1 ESCAPE '\'
                AND NOT EXISTS (SELECT 1 FROM objects WHERE name = other) LIMIT ?2)""",
            (f"%{literal.replace(' ', '')}%", MAX_NAMES_FOUND),
        )
        return [source for (source,) in found]

    def _rows(
        self,
        packets: list[dict],
        identities: list[Identity],
        request: Request,
        when: When,
        drawn: bool,
        first_rank: int,
    ) -> list[dict[str, Any]]:
        batch = as_sources(pa.RecordBatch.from_pylist(packets, schema=_NEEDED), identities)
        rows = list(to_dicts(describe(batch, request, when, self._page.catalogue, first_rank)))
        for row, packet in zip(rows, packets):
            row["alert_id"] = str(row["alert_id"])
            row["sexagesimal"] = " ".join(sexagesimal(row["ra"], row["dec"]))
            if drawn:
                row["curve"] = pictures.small_curve(packet)
        if drawn and when.night:
            for row, track in zip(rows, pictures.airmass_tracks(when.night, packets)):
                row["airmass"] = track
        return rows


def _times(when: When) -> dict[str, Any]:
    return {
        "as_of_mjd": when.as_of,
        "night_mjd": when.mjd,
        "evening": when.evening.isoformat(),
        "night": when.night and pictures.night_picture(when.night),
    }


def _busiest(mjd: np.ndarray, count: int = 5) -> dict[str, int]:
    """The dates on which most sources were last seen, no two of which would give the same list."""
    days, sources = np.unique(mjd.astype(int), return_counts=True)
    total = np.append(0, sources.cumsum())
    fresh = total[1:] - total[np.searchsorted(days, days - STALE_DAYS + 2)]
    chosen: dict[int, int] = {}
    for place in (-fresh).argsort(kind="stable"):
        apart = all(abs(days[place] - day) > STALE_DAYS for day in chosen)
        if len(chosen) < count and apart and dates.in_range(days[place]):
            chosen[int(days[place])] = int(fresh[place])
    return {dates.date_of(day).isoformat(): chosen[day] for day in sorted(chosen)}
