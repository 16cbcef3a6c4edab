"""The targets in a store that follows a topic, as far as they may be news."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import erfa
import numpy as np

from broker_module.notify.state import Candidate
from broker_module.packets.reading import to_batch, to_dicts
from broker_module.targets.catalogue import Catalogue
from broker_module.targets.request import Request
from broker_module.targets.rows import as_sources, describe
from broker_module.targets.selection import Sky, choose
from broker_module.targets.sources import Identity
from broker_module.targets.times import When, when_of
from broker_module.web.index import Index
from broker_module.web.objects import rows_of, unpacked_identity
from broker_module.web.store import Store

_AT_ONCE = 5000  # sources


class Query(NamedTuple):
    """Which sources are targets: the arguments of `make_plan`."""

    request: Request
    at: str | None
    catalogue: Catalogue | None
    limit: int | None
    private: bool


class _Target(NamedTuple):
    rank: int
    packet: int  # its id in the store
    identity: Identity


class StoreListing:
    """A `Listing` of the targets that have changed since the `look` before, or were none then."""

    def __init__(self, store: Store, query: Query) -> None:
        self.candidates: list[Candidate] = []
        self._targets: list[_Target] = []  # one for each of them
        self._database = store.database
        self._index = Index(store.options.filter_names, query.catalogue)
        self._query = query
        self._listed = np.zeros(0, int)
        self._when = self._now()

    def look(self) -> None:
        """Make the list again. Time alone can change it, as one night follows another."""
        index = self._index
        request = self._query.request
        with self._database.transaction():
            unchanged = np.setdiff1d(self._listed, self._changed(), assume_unique=True)
            index.catch_up(self._database)
            self._when = self._now()
            passing = partial(index.passing, request.filter, index.columns)
            sky = Sky(index.columns, index.rows, index.end.mjd, passing)
            self._listed = choose(sky, request, self._when, self._query.limit).rows
            places = np.flatnonzero(~np.isin(self._listed, unchanged))
            self.candidates = []
            self._targets = []
            for start in range(0, len(places), _AT_ONCE):
                self._take(places[start : start + _AT_ONCE])

    def rows(self, places: Sequence[int]) -> list[dict[str, Any]]:
        """For these places among the candidates."""
        targets = [self._targets[place] for place in places]
        batch = as_sources(to_batch(self.packets(places)), [each.identity for each in targets])
        rows = to_dicts(describe(batch, self._query.request, self._when, self._query.catalogue))
        return [{**row, "rank": target.rank} for row, target in zip(rows, targets)]

    def packets(self, places: Sequence[int]) -> list[dict[str, Any]]:
        """The same sources' latest packets."""
        with self._database.transaction():
            return self._database.packets([self._targets[place].packet for place in places])

    def _now(self) -> When:
        # A quiet topic may be a fault, and must not pass for tonight.
        return when_of(self._query.request, self._query.at or "now", self._index.end.mjd)

    def _changed(self) -> np.ndarray:
        if not len(self._listed):
            return self._listed
        query = "SELECT id FROM objects WHERE revision > ?"
        return np.array(self._database.execute(query, (self._index.revision,)).fetchall(), int)

    def _take(self, places: np.ndarray) -> None:
        sources = self._listed[places]
        directions = self._index.columns["direction"][sources].astype(float)
        positions = np.degrees(erfa.c2s(directions)).T.tolist()
        stored = rows_of(self._database, sources.tolist())
        for place, row, (ra, dec) in zip(places.tolist(), stored, positions):
            identity = unpacked_identity(row.name, row.identity)
            self.candidates.append(Candidate(row.name, identity.ids, ra, dec))
            self._targets.append(_Target(place + 1, row.packet or 0, identity))
