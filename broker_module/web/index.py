"""Every stored source's summary, in memory, where a million can be cut and ranked at once."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from broker_module import filters
from broker_module.compiled.arrow import lists, numbers, strings
from broker_module.errors import InputError
from broker_module.schema.fields import FLAGS, STATUSES
from broker_module.targets import dates
from broker_module.targets.catalogue import Catalogue
from broker_module.targets.positions import ARCSEC, directions
from broker_module.targets.stream_end import StreamEnd
from broker_module.targets.summaries import NUMBERS, SUMMARY, bits
from broker_module.web.database import Database
from broker_module.web.store import stream_end

_ROWS_AT_ONCE = 20_000
_VACANT = np.array([0], SUMMARY)
_VACANT["mjd"] = _VACANT["direction"] = np.nan
# Built-in filters that take a number, and read no more than a summary holds.
_TUNABLE = ("rising", "young", "class")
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
            rows = np.array(sources)
            summaries = np.frombuffer(b"".join(blobs), SUMMARY)
            for name, column in self.columns.items():
                column[rows] = summaries[name]
            if self._catalogue:
                self.columns["classified"][rows] |= self._catalogue.classifies(
                    summaries["direction"]
                )
        self.revision = revision
        self.rows = np.flatnonzero(~np.isnan(self.columns["mjd"]))
        self.end = stream_end(database)

    def passing(self, specs: Sequence[str], rows: np.ndarray) -> np.ndarray:
        """Which of `rows` pass any of the filters. It loads no code that a visitor names."""
        if "all" in specs or not specs:
            return np.ones(len(rows), bool)
        passed = self.columns["passed"][rows] & bits(specs, self.filter_names) > 0
        tuned = set(specs) - set(self.filter_names)
        if len(tuned) > MAX_TUNED:
            raise InputError(f"filter: give at most {MAX_TUNED} that /api/status does not list")
        chosen = list(map(self._tuned_filter, sorted(tuned)))
        if chosen:
            for start in range(0, len(rows), 5 * _ROWS_AT_ONCE):
                some = slice(start, start + 5 * _ROWS_AT_ONCE)
                packets = self._as_packets(rows[some])
                for select in chosen:
                    passed[some] |= select(packets)[0]
        return passed

    def near(self, ra: float, dec: float, arcsec: float) -> np.ndarray:
        """The rows within a circle."""
        centre = directions(ra, dec)
        places = self.columns["direction"]
        strip = np.flatnonzero(abs(places[:, 2] - float(centre[2])) <= arcsec * ARCSEC)
        return strip[np.linalg.norm(places[strip] - centre, axis=1) <= arcsec * ARCSEC]

    def _tuned_filter(self, spec: str) -> filters.Filter:
        name, *arguments = spec.split(":")
        named_code = name != "class" and any(word.strip().isidentifier() for word in arguments)
        if name not in _TUNABLE or named_code:
            known = ", ".join(["all", *self.filter_names, "rising:DAYS", "young:DAYS"])
            raise InputError(f"unknown filter {spec!r:.60}: choose {known} or class:NAME:P")
        return filters.load(spec)

    def _as_packets(self, rows: np.ndarray) -> pa.RecordBatch:
        columns = {name: numbers(self.columns[name][rows].astype(float)) for name in NUMBERS}
        columns["status"] = strings(STATUSES).take(numbers(self.columns["status"][rows]))
        masks = self.columns["flags"][rows].astype("<u2")
        raised = np.flatnonzero(np.unpackbits(masks.view("u1"), bitorder="little").view(bool))
        offsets = np.append(0, np.bincount(raised // 16, minlength=len(rows)).cumsum())
        columns["flags"] = lists(offsets, strings(FLAGS).take(numbers(raised % 16)))
        return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))

    def _make_room(self, size: int) -> None:
        for name, column in self.columns.items():
            if size > len(column):
                spare = _VACANT[name].repeat(size + size // 16 - len(column), 0)
                self.columns[name] = np.concatenate([column, spare])
