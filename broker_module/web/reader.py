"""What the page shows, read from the store: lists, single sources, and the stream's state."""

from __future__ import annotations

import json
import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from broker_module.errors import InputError, RainbowError
from broker_module.targets import dates
from broker_module.targets.catalogue import Catalogue
from broker_module.targets.request import Request, request_of
from broker_module.targets.selection import choose, rank, reasons_for
from broker_module.targets.sites import SITES
from broker_module.targets.times import When, end_of_night, is_archive, when_of
from broker_module.version import __version__
from broker_module.web import listing, pictures
from broker_module.web.busiest import busiest_nights
from broker_module.web.cutouts import Cutouts, grey_levels
from broker_module.web.database import FORECAST, IN_LIST, Database, json_of
from broker_module.web.explanations import explain
from broker_module.web.index import Index
from broker_module.web.links import links_of
from broker_module.web.listing import Held
from broker_module.web.objects import unpacked_identity
from broker_module.web.packet_log import lost_until
from broker_module.web.past import Past
from broker_module.web.queries import ListQuery, SourceQuery
from broker_module.web.refit import refit
from broker_module.web.search import Search
from broker_module.web.store import StoreOptions, check_privacy

_KEPT = 4  # past nights, and answers on the busiest
_OWN = f"object IN (SELECT id FROM objects WHERE name {IN_LIST})"  # a source's objects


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
        self._past = lru_cache(_KEPT)(Past)
        self._busiest = lru_cache(_KEPT)(self._busiest_nights)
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

    def status(self, request: Request) -> dict[str, Any]:
        """What the store holds, how its stream is doing, and its best nights for the request."""
        with self._reading():
            index = self._index
            notes = self._database.notes()
            archive = self._is_archive()
            arrived = notes.get("last_packet")
            private = ~index.columns["public"][index.rows] if self._store.private else ()
            earliest = self._database.value("SELECT min(mjd) FROM packets")
            asked = json.dumps(request.model_dump(), default=str)
            return {
                "version": __version__,
                "revision": index.revision,
                "n_sources": len(index.rows),
                "n_private": int(np.count_nonzero(private)),
                "newest_mjd": index.newest_mjd,
                "earliest_mjd": earliest and max(earliest, lost_until(notes)),
                "as_of_mjd": self._when(Request()).as_of,
                "archive": archive,
                "busiest_nights": self._busiest(asked, index.revision) if archive else {},
                "simulated": self._page.simulated,
                "topic": self._page.topic,
                "quiet_seconds": arrived and time.time() - arrived,
                "trouble": notes.get("trouble"),
                "ended": notes["ended"],
                "filters": self._index.filter_names,
                "site": self._page.site,
                "sites": {key: site.name for key, site in SITES.items()},
            }

    def targets(self, query: ListQuery) -> dict[str, Any]:
        """A part of a night's list."""
        text = (query.search or "").strip()
        last = query.offset + query.limit
        with self._at_the_time_of(query) as (search, when):
            sky = search.sky
            named = {name: search.by_id(name) for name in query.id}
            reasons = {}
            if named or text:
                found = named.values() if named else search.by_text(text, query.radius)
                known = {row for row in found if row is not None}
                sky = sky._replace(rows=np.array(sorted(known), int))
                choice = rank(sky, query, when, last)
                reasons = reasons_for(sky._replace(rows=choice.rows), query, when)
            else:
                choice = choose(sky, query, when, last)
            sources = choice.rows[query.offset :].tolist()
            held = self._held(sources, search.past, reasons)
            revision = self._index.revision
        is_cut = math.isfinite(query.age_limit) and not (named or text)
        return {
            "count": choice.n_targets,
            "targets": listing.rows_of(
                held, query, when, self._page.catalogue, query.pictures, query.offset + 1
            ),
            "left_out": choice.left_out,
            "reasons": listing.reasons_of(choice, query, when),
            "filter": query.filter,
            "max_age": query.age_limit if is_cut else None,
            "circle": listing.circle_of(text, query.radius),
            "unknown_ids": [name for name, row in named.items() if row is None],
            "revision": revision,
            **listing.times_of(when),
        }

    def packet(self, query: SourceQuery) -> dict[str, Any]:
        """A source's latest packet, as of the query's night."""
        with self._at_the_time_of(query) as (search, _):
            return self._known(query, search).packet

    def source(self, query: SourceQuery) -> dict[str, Any]:
        """All that was known of one source by the end of the query's night."""
        columns = ", ".join(("mjd", *FORECAST))
        with self._at_the_time_of(query) as (search, when):
            held = self._known(query, search)
            own = json_of(held.identity.ids), held.packet["mjd"]
            execute = self._database.execute
            forecasts = execute(
                f"SELECT DISTINCT {columns} FROM forecasts WHERE {_OWN} AND mjd <= ?2 ORDER BY mjd",
                own,
            ).fetchall()
            images = execute(
                f"SELECT mjd, {', '.join(Cutouts._fields)} FROM cutouts "
                f"WHERE {_OWN} AND mjd <= ?2 ORDER BY mjd DESC",
                own,
            ).fetchone()
            later_mjd = self._database.value(
                f"SELECT max(mjd) FROM packets WHERE {_OWN} AND mjd > ?2 AND mjd <= ?3",
                *(own[0], end_of_night(query), self._index.end.mjd),
            )
        cutouts = None
        if images:
            mjd, *files = images
            cutouts = {"mjd": mjd, **dict(zip(Cutouts._fields, map(grey_levels, files)))}
        packet = held.packet
        [target] = listing.rows_of([held], query, when, self._page.catalogue, True, 1)
        fitted = refit(packet)
        for remark in target["remarks"]:
            remark["meaning"] = explain(remark["name"], packet, target, fitted["used"])
        return {
            "target": target,
            "packet": {**packet, "alert_id": str(packet["alert_id"])},
            "outlook": pictures.outlook_by_band(packet),
            **fitted,
            "forecasts": [dict(zip(("mjd", *FORECAST), row)) for row in forecasts],
            "cutouts": cutouts,
            "links": [] if self._page.simulated else links_of(packet, held.identity.ids),
            "later_mjd": later_mjd,
            **listing.times_of(when),
        }

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Inside, the index and the file agree, whatever is being written."""
        with self._lock, self._database.transaction():
            check_privacy(self._database.notes(), self._store)
            self._index.catch_up(self._database)
            yield

    @contextmanager
    def _at_the_time_of(self, request: Request) -> Iterator[tuple[Search, When]]:
        """As `_reading`, with the sources that were known by the end of the request's night."""
        with self._reading():
            index = self._index
            until = end_of_night(request)
            newest = self._database.value("SELECT coalesce(max(mjd), 0) FROM packets")
            past = Past(math.inf)
            if until < max(newest, dates.now()):
                if until < (lost := lost_until(self._database.notes())):
                    raise InputError(
                        f"night: this page can look back only to {dates.utc(lost)} UTC. For an "
                        "earlier night, run `rainbow-broker targets` on the topic or on files"
                    )
                past = self._past(until)
                past.catch_up(self._database, index.revision, index.end.mjd)
            with index.sky(request.filter, past) as sky:
                yield Search(self._database, sky, past, self._page.catalogue), self._when(request)

    def _is_archive(self) -> bool:
        """Files or a replay of past nights. A stream that has stopped must not pass for one."""
        end = self._index.end
        came_live = self._page.topic and end.last and end.last.confirmed
        return is_archive(end.mjd) and not (self._page.at or came_live)

    def _when(self, request: Request) -> When:
        is_live = self._page.topic and not self._is_archive()
        return when_of(request, "now" if is_live else self._page.at, self._index.end.mjd)

    def _busiest_nights(self, asked: str, _revision: int) -> dict[str, int]:
        request = request_of(json.loads(asked))
        since = lost_until(self._database.notes())
        return busiest_nights(self._database, self._index, request, self._page.catalogue, since)

    def _held(self, sources: Sequence[int], past: Past, reasons: dict[int, str]) -> list[Held]:
        rows = past.rows_of(self._database, sources)
        packets = self._database.packets([row.packet or 0 for row in rows])
        return [
            Held(packet, unpacked_identity(row.name, row.identity), reasons.get(row.id))
            for row, packet in zip(rows, packets)
        ]

    def _known(self, query: SourceQuery, search: Search) -> Held:
        source = search.by_id(query.id)
        if source is not None:
            return self._held([source], search.past, {})[0]
        if search._replace(past=Past(math.inf)).by_id(query.id) is not None:
            raise UnknownSourceError(
                f"night: {query.id!r:.60} had no alert by the end of the night of {query.night}"
            )
        raise UnknownSourceError(
            f"there is no source {query.id!r:.60}: it has had no packet, or none for a long time"
        )
