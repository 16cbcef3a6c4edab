"""Packets in any order and any number, gathered by source in a temporary database."""

from __future__ import annotations

import math
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from broker_module.cleaning.nights import NIGHT_DAYS
from broker_module.compiled.arrow import as_numpy, numbers
from broker_module.errors import RainbowError
from broker_module.filters import Filter
from broker_module.packets.conforming import list_lengths
from broker_module.packets.inputs import fit_inputs
from broker_module.photometry import CONTEXT, POINT
from broker_module.schema.epochs import SECONDS_A_DAY
from broker_module.targets.catalogue import NO_MATCH, Catalogue
from broker_module.targets.positions import directions
from broker_module.targets.sightings import SurveyObject, reports_of
from broker_module.targets.sources import of_sources, public_only, sources_of
from broker_module.training.datasets.classes import group_of
from broker_module.training.datasets.split import draw_of
from broker_module.training.groups import class_of
from broker_module.training.stream.claims import CLAIM, CLAIMED_MAG, Claims, claims_of

SAME_EXPOSURE_DAYS = 1.5 / SECONDS_A_DAY
_SOURCES_AT_ONCE = 5000

# Most packets repeat the curve of the one before and add to it, so only the newest is kept of those
# that begin with the same exposure. A worker with no history gives curves that begin ever later.
_TABLES = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE packets (
        object, survey, mjd, alert_id, made, ra, dec, redshift, claim, outlook, context, points
    );
    CREATE TABLE curves (
        object, first_mjd, last_mjd, made, points, PRIMARY KEY (object, first_mjd)
    );
"""
_ADD_CURVE = """
    INSERT INTO curves VALUES (?, ?, ?, ?, ?) ON CONFLICT (object, first_mjd) DO UPDATE
    SET last_mjd = excluded.last_mjd, made = excluded.made, points = excluded.points
    WHERE (excluded.last_mjd, excluded.made) >= (last_mjd, made)
"""
_GATHER = """
    CREATE INDEX by_object ON packets (object, mjd, alert_id, made);
    CREATE TABLE members AS
        SELECT object, source_of(object) AS source, max(last_mjd) AS last_mjd
        FROM curves GROUP BY object;
    CREATE INDEX by_source ON members (source);
    CREATE TABLE sources AS
        SELECT source_of(object) AS source, survey, min(mjd) AS first_mjd, ra, dec
        FROM packets GROUP BY 1, 2;
"""
_LIST = """
    SELECT source, ra, dec, min(first_mjd) + :night < (
        SELECT max(last_mjd) FROM members WHERE members.source = sources.source
    )
    FROM sources WHERE survey = coalesce(:survey, survey) GROUP BY source ORDER BY draw_of(source)
"""
# Of the packets of one alert, `max` makes SQLite give the one that was made last.
_PACKETS = """
    SELECT claim, outlook, context, points, redshift, max(made)
    FROM members JOIN packets USING (object) WHERE source = ? AND survey = coalesce(?, survey)
    GROUP BY mjd, alert_id ORDER BY mjd, alert_id
"""
_CURVES = """
    SELECT points FROM members JOIN curves USING (object) WHERE source = ?
    ORDER BY curves.last_mjd DESC, made DESC, first_mjd, object
"""


class Listed(NamedTuple):
    """A source of the archive."""

    name: str  # the first of its ids
    class_name: str  # the catalogue's: one of CLASSES, or empty
    was_followed: bool  # it has photometry from a later night than its first packet's


class PastSource(NamedTuple):
    """All that the packets hold of one source."""

    name: str
    class_name: str
    redshift: float
    points: np.ndarray  # POINT: every exposure that any of them has, as the newest has it
    claims: Claims  # in time order, each alert once
    # What each packet was made from, if the archive keeps that
    curves: list[np.ndarray]
    contexts: np.ndarray


class Archive:
    """Add packets, then read their sources. The file vanishes with the archive or the process.

    With `filters`, only the packets that pass one are kept, but the photometry of all.
    """

    def __init__(
        self, private: bool = False, filters: Sequence[Filter] = (), keeps_inputs: bool = False
    ) -> None:
        self._private = private
        self._filters = filters
        self._keeps_inputs = keeps_inputs
        self.n_read = 0
        self.n_private = 0  # of those, that were left out
        self.n_filter_errors = 0
        self.surveys: Counter[str] = Counter()  # of the packets kept
        self.versions: Counter[str] = Counter()  # of their forecasts
        self._matched: dict[str, SurveyObject] = defaultdict(SurveyObject)
        self._is_gathered = False
        self._database = sqlite3.connect("")
        self._database.executescript(_TABLES)

    def __enter__(self) -> Archive:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._database.close()
        if isinstance(error, sqlite3.OperationalError):
            raise RainbowError(
                f"cannot sort the packets in the temporary folder ({error}): set TMPDIR to another"
            ) from error

    def add(self, packets: pa.RecordBatch) -> None:
        """Take more packets. None may be added once the sources have been listed."""
        allowed = packets if self._private else public_only(packets)
        self.n_read += len(packets)
        self.n_private += len(packets) - len(allowed)
        packets = of_sources(allowed, math.inf)
        has_points = list_lengths(packets.column("photometry").flatten()[0]) > 0
        if not has_points.all():
            packets = packets.filter(numbers(has_points))
        if not len(packets):
            return
        self._note_matches(packets)

        columns = dict(zip(packets.schema.names, packets.columns))
        curves, contexts = fit_inputs(packets)
        surveys = columns["survey"].to_pylist()
        names = [f"{s}:{name}" for s, name in zip(surveys, columns["object_id"].to_pylist())]
        made = as_numpy(columns["processed_at"].view(pa.int64())).tolist()
        first_mjd = curves.points["mjd"][curves.offsets[:-1]]
        last_mjd = curves.points["mjd"][curves.offsets[1:] - 1]
        points = _blobs(*curves)
        rows = zip(names, first_mjd.tolist(), last_mjd.tolist(), made, points)
        self._database.executemany(_ADD_CURVE, rows)

        mjd = as_numpy(columns["mjd"])
        claims = claims_of(columns, mjd, np.fmax(mjd, last_mjd))
        one_each = np.arange(len(packets) + 1)
        nothing = [b""] * len(packets)
        stored = zip(
            names,
            surveys,
            mjd.tolist(),
            as_numpy(columns["alert_id"]).tolist(),
            made,
            *(as_numpy(columns[name]).tolist() for name in ("ra", "dec", "redshift")),
            _blobs(claims.rows, one_each),
            _blobs(claims.outlooks, np.append(0, claims.rows["n_outlook"].cumsum())),
            _blobs(contexts, one_each) if self._keeps_inputs else nothing,
            points if self._keeps_inputs else nothing,
        )
        passed = self._passed(packets)
        kept = [row for row, passes in zip(stored, passed) if passes]
        self._database.executemany(f"INSERT INTO packets VALUES ({', '.join('?' * 12)})", kept)
        self.surveys.update(np.array(surveys)[passed].tolist())
        versions = zip(columns["forecast_version"].to_pylist(), passed)
        self.versions.update(version for version, passes in versions if version and passes)

    def _passed(self, packets: pa.RecordBatch) -> np.ndarray:
        passed = np.full(len(packets), not self._filters)
        for passes in self._filters:
            mask, n_errors = passes(packets)
            passed |= mask
            self.n_filter_errors += n_errors
        return passed

    def _note_matches(self, packets: pa.RecordBatch) -> None:
        is_matched = list_lengths(packets.column("matched_ids")) > 1
        if is_matched.any():
            for report in reports_of(packets.filter(numbers(is_matched)), math.inf, 0):
                self._matched[report.name].add(report._replace(facts=()))

    def _gather(self) -> None:
        source_of: dict[str, str] = {}
        for source in sources_of(self._matched):
            for name in source.identity.ids:
                source_of[name] = source.identity.ids[0]
        self._matched.clear()
        self._database.create_function("source_of", 1, lambda name: source_of.get(name, name))
        # Not the draw that splits sources for training, or the first would all be of one split
        self._database.create_function("draw_of", 1, lambda name: draw_of(f"order of {name}"))
        self._database.executescript(_GATHER)
        self._is_gathered = True

    def sources(self, catalogue: Catalogue | None, survey: str | None = None) -> Iterator[Listed]:
        """Those with a packet of `survey`, or of any, in an order that is random but fixed."""
        if not self._is_gathered:
            self._gather()
        listed = self._database.execute(_LIST, {"survey": survey, "night": NIGHT_DAYS})
        while rows := listed.fetchmany(_SOURCES_AT_ONCE):
            names, ra, dec, followed = zip(*rows)
            classes = _classes(catalogue, np.array(ra, float), np.array(dec, float))
            yield from map(Listed, names, classes, map(bool, followed))

    def end_mjd(self) -> float:
        """When the stream ends. The last hundredth of the curves is passed over, for wild dates."""
        query = """
            SELECT last_mjd FROM curves ORDER BY 1 DESC
            LIMIT 1 OFFSET (SELECT count(*) / 100 FROM curves)
        """
        return next(self._database.execute(query), [math.nan])[0]

    def read(self, source: Listed, survey: str | None = None) -> PastSource:
        """A source's whole light curve, and its packets of `survey` or of all."""
        packets = self._database.execute(_PACKETS, [source.name, survey]).fetchall()
        claims, outlooks, contexts, curves, redshifts, _ = zip(*packets)
        pieces = [blob for (blob,) in self._database.execute(_CURVES, [source.name])]
        return PastSource(
            name=source.name,
            class_name=source.class_name,
            redshift=next((z for z in reversed(redshifts) if z is not None), math.nan),
            points=_each_exposure_once(_rows(pieces, POINT)),
            claims=Claims(_rows(claims, CLAIM), _rows(outlooks, CLAIMED_MAG)),
            curves=[np.frombuffer(blob, POINT) for blob in curves],
            contexts=_rows(contexts, CONTEXT),
        )


def _blobs(rows: np.ndarray, offsets: np.ndarray) -> list[memoryview]:
    data = rows.view(np.uint8).data
    ends = (offsets * rows.itemsize).tolist()
    return [data[start:stop] for start, stop in zip(ends, ends[1:])]


def _rows(blobs: Sequence[bytes], dtype: np.dtype) -> np.ndarray:
    return np.frombuffer(bytearray().join(blobs), dtype)


def _each_exposure_once(points: np.ndarray) -> np.ndarray:
    """The usable points in time order. Of those of one exposure, the first given is kept."""
    points = points[np.isfinite(points["mjd"] + points["flux"] + points["flux_err"])]
    points = points[points["flux_err"] > 0]
    order = np.lexsort((points["mjd"], points["band"]))
    is_new = np.diff(points["mjd"][order], prepend=-np.inf) > SAME_EXPOSURE_DAYS
    is_new |= np.diff(points["band"][order].astype(int), prepend=-1) != 0
    kept = np.sort(np.minimum.reduceat(order, np.flatnonzero(is_new)))
    return points[kept[points["mjd"][kept].argsort(kind="stable")]]


def _classes(catalogue: Catalogue | None, ra: np.ndarray, dec: np.ndarray) -> list[str]:
    if catalogue is None:
        return [""] * len(ra)
    places = catalogue.match(directions(ra, dec)).tolist()
    kinds = ("" if place == NO_MATCH else catalogue.entries[place].kind or "" for place in places)
    return list(map(class_of, group_of(kinds)))
