"""Every stored source's summary, in memory, where a million can be cut and ranked at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from broker_module import filters
from broker_module.compiled.arrow import lists, numbers, strings
from broker_module.errors import InputError
from broker_module.schema.fields import FLAGS, STATUSES
from broker_module.targets import dates
from broker_module.targets.catalogue import Catalogue
from broker_module.targets.selection import Sky
from broker_module.targets.stream_end import StreamEnd
from broker_module.targets.summaries import NUMBERS, SUMMARY, Summaries, bits, columns_of
from broker_module.web.database import Database
from broker_module.web.past import Past
from broker_module.web.store import stream_end

_ROWS_AT_ONCE = 10_000
_FILTERED_AT_ONCE = 100_000
_VACANT = np.array([0], SUMMARY)
_VACANT["mjd"] = np.nan
# Built-in filters that take a number, and read no more than a summary holds.
_TUNABLE = ("rising", "young", "fast", "odd", "class")
MAX_TUNED = 8  # in one request, as each is run on every source


class Index:
    """`columns` has one for each field of SUMMARY, with a row for each object's id in the store."""

    def __init__(self, filter_names: Sequence[str], catalogue: Catalogue | None) -> None:
        self.filter_names = filter_names
        self._catalogue = catalogue
        self.columns = {name: _VACANT[name].copy() for name in SUMMARY.names or ()}
        self.revision = 0
        self.rows = np.zeros(0, int)  # those that stand for a source
        self.end = StreamEnd()

    @property
    def newest_mjd(self) -> float | None:
        """Of the newest alert whose date is believed."""
        return self.end.mjd if dates.in_range(self.end.mjd) else None

    def catch_up(self, database: Database) -> None:
        """Read what was written since the last time. Call it inside a transaction."""
        revision = database.value("SELECT coalesce(max(revision), 0) FROM objects")
        if revision == self.revision:
            return
        self._make_room(database.value("SELECT max(id) + 1 FROM objects"))
        query = "SELECT id, coalesce(summary, ?) FROM objects WHERE revision > ?"
        changes = database.execute(query, (_VACANT.tobytes(), self.revision))
        while some := changes.fetchmany(_ROWS_AT_ONCE):
            sources, blobs = zip(*some)
            self._put(np.array(sources), np.frombuffer(b"".join(blobs), SUMMARY))
        self.revision = revision
        self.rows = np.flatnonzero(~np.isnan(self.columns["mjd"]))
        self.end = stream_end(database)

    @contextmanager
    def sky(self, specs: Sequence[str], past: Past) -> Iterator[Sky]:
        """The sources as they stood, under these filters. Inside, nothing else may use the index.

        The few that were different take their rows for the while, which spares a copy of the rest.
        """
        if not len(past.remade):
            end_mjd = self.end.mjd if np.isinf(past.until) else past.end_mjd
            yield Sky(self.columns, self.rows, end_mjd, partial(self.passing, specs, self.columns))
            return
        sources = past.members[past.members["object"] == past.members["source"]]
        changed = sources["source"]
        present = {name: column[changed] for name, column in self.columns.items()}
        rows = np.append(self.rows[~np.isin(self.rows, past.remade)], changed)
        try:
            self._put(changed, sources["summary"])
            yield Sky(self.columns, rows, past.end_mjd, partial(self.passing, specs, self.columns))
        finally:
            for name, column in self.columns.items():
                column[changed] = present[name]

    def passing(self, specs: Sequence[str], summaries: Summaries, rows: np.ndarray) -> np.ndarray:
        """Which of the rows pass any of the filters. It loads no code that a visitor names."""
        if "all" in specs:
            return np.ones(len(rows), bool)
        passed = summaries["passed"].take(rows) & bits(specs, self.filter_names) > 0
        tuned = set(specs) - set(self.filter_names)
        if len(tuned) > MAX_TUNED:
            raise InputError(f"filter: give at most {MAX_TUNED} that /api/status does not list")
        chosen = list(map(self._tuned_filter, sorted(tuned)))
        for start in range(0, len(rows) if chosen else 0, _FILTERED_AT_ONCE):
            some = slice(start, start + _FILTERED_AT_ONCE)
            packets = _AsPackets(summaries, rows[some])
            for select in chosen:
                passed[some] |= select(packets)[0]
        return passed

    def _tuned_filter(self, spec: str) -> filters.Filter:
        name, *arguments = spec.split(":")
        named_code = name != "class" and any(word.strip().isidentifier() for word in arguments)
        if name not in _TUNABLE or named_code:
            known = ", ".join(["all", *self.filter_names, "rising:DAYS", "young:DAYS", "fast:P"])
            raise InputError(
                f"filter: unknown filter {spec!r:.60}: choose {known}, odd:X or class:NAME:P"
            )
        return filters.load(spec)

    def _put(self, rows: np.ndarray, summaries: np.ndarray) -> None:
        for name, values in columns_of(summaries, self._catalogue).items():
            self.columns[name][rows] = values

    def _make_room(self, size: int) -> None:
        for name, column in self.columns.items():
            if size > len(column):
                # Zeros take no memory until they are written, and a vacant row needs only no date.
                roomier = np.zeros((size + size // 8, *column.shape[1:]), column.dtype)
                roomier[: len(column)] = column
                if name == "mjd":
                    roomier[len(column) :] = np.nan
                self.columns[name] = roomier


class _AsPackets(dict):
    """Summaries as a built-in filter reads packets. A column is made when it is first asked for."""

    def __init__(self, summaries: Summaries, rows: np.ndarray) -> None:
        self._summaries = summaries
        self._rows = rows

    def __missing__(self, name: str) -> Any:
        values = self._summaries[name].take(self._rows)
        if name in NUMBERS:
            # So that 0.7 in single precision is still at least 0.7.
            self[name] = values.astype(float).round(7) if values.itemsize == 4 else values
        elif name == "status":
            self[name] = strings(STATUSES).take(numbers(values))
        else:
            masks = values.astype("<u2").view("u1")
            raised = np.flatnonzero(np.unpackbits(masks, bitorder="little").view(bool))
            offsets = np.append(0, np.bincount(raised // 16, minlength=len(values)).cumsum())
            self[name] = lists(offsets, strings(FLAGS).take(numbers(raised % 16)))
        return self[name]
