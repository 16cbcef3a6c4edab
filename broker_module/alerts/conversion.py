"""What describes a survey, and the step from its own fields and units to `Alerts`.

Avro, Arrow and plain columns all arrive here as `Raw` records, so each rule is written once.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Callable, NamedTuple

import numpy as np

from broker_module.alerts.batch import HEAD, NO_BAND, PUBLIC, ROW, Alerts, exposure_at
from broker_module.alerts.limits import MAX_ROWS, OVER_MAX_ROWS
from broker_module.avro.values import word as word
from broker_module.compiled import kernel
from broker_module.photometry import unknown_context
from broker_module.schema.epochs import FIRST_MJD, LAST_MJD
from broker_module.schema.surveys import ALERT_SURVEYS

# How a field is held, in whole cells of eight bytes. A null is NaN, 0 or empty.
TYPES = {
    "double": "f8",
    "long": "i8",
    "boolean": "i8",
    "word": "u8",  # a string's first eight bytes, as `word` packs them
    "name": "S40",  # in heads only; longer than an object id may be, so that one too long shows
    "label": "i8",  # a version's name or number, as a small number: see `avro.values.label`
    "flag": "i8",  # a row's flags share the one field `flagged`, which is not 0 if any is set
}
TRIGGER = 0  # the `table` of the row that made the alert

LEAST_ERROR = 1e-6  # nJy
GREATEST_FLUX = 1e15  # nJy, which is magnitude -6


def cell_name(field: str, kind: str) -> str:
    """What a table's field is called in the raw rows."""
    return "flagged" if kind == "flag" else field


class Raw(NamedTuple):
    """Alerts in a survey's own fields. Each one's rows begin with its trigger."""

    heads: np.ndarray  # Survey.head_dtype
    rows: np.ndarray  # Survey.row_dtype
    offsets: np.ndarray  # int64


def _no_asteroids(raw: Raw, rows: np.ndarray) -> np.ndarray:
    return np.zeros(len(raw.heads), bool)


def _no_foreign_rows(raw: Raw) -> np.ndarray:
    return np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Survey:
    """The fields that we read from one layout of a survey's alerts, and what they mean."""

    name: str
    # Paths that tell this survey's schemas from any other.
    marks: tuple[str, ...]
    # Paths of the ids, which floating point would round.
    ids: tuple[str, ...]
    # Fields that an alert has once, by path.
    head: Mapping[str, str]
    # Photometry: the triggering record first, then the arrays of earlier rows.
    tables: Mapping[str, Mapping[str, str]]
    # A kernel (raw rows, ROW) that fills the second; a row left without an error is dropped.
    measure: Callable[[np.ndarray, np.ndarray], None]
    # (raw heads, raw triggers, HEAD, CONTEXT): fills ra, dec and the context; returns object ids.
    describe: Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    # (Raw, its rows as `measure` left them): which alerts are of solar-system objects.
    asteroids: Callable[..., np.ndarray] = _no_asteroids
    # The positions of the raw rows that are of some other source. They are dropped as bad.
    foreign_rows: Callable[[Raw], np.ndarray] = _no_foreign_rows
    # Fields that a history must have if `tables` gives it them, or be refused. The time is first.
    essential: tuple[str, ...] = ()
    # Whether `measure` gives each row its `exposure`, as it must if `mjd` can differ between two
    # reports of one. Otherwise that follows from `mjd` and `band`.
    names_exposures: bool = False

    @cached_property
    def histories(self) -> list[str]:
        """The names of the arrays of earlier rows."""
        return list(self.tables)[1:]

    @cached_property
    def head_dtype(self) -> np.dtype:
        return np.dtype([(path, TYPES[kind]) for path, kind in self.head.items()])

    @cached_property
    def row_dtype(self) -> np.dtype:
        """The fields of all the tables, after `table`: the position of the row's own."""
        cells = {
            cell_name(name, kind): TYPES[kind]
            for table in self.tables.values()
            for name, kind in table.items()
        }
        return np.dtype([("table", "i8"), *cells.items()])

    @cached_property
    def paths(self) -> dict[str, str]:
        """The type of every field that is read, by path."""
        return dict(self.head) | {
            f"{table}.{name}": kind
            for table, fields in self.tables.items()
            for name, kind in fields.items()
        }


def offset_of(dtype: Any, name: str) -> int:
    """Where a field starts in its record, in bytes."""
    return dtype.fields[name][1]


def nulls(dtype: np.dtype, count: int) -> np.ndarray:
    """Raw records in which every field is null."""
    record = np.zeros(1, dtype)
    for name in dtype.names or ():
        if dtype[name].kind == "f":
            record[name] = np.nan
    return record.repeat(count)


def within(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """The values, with NaN for those that cannot be meant, such as -999."""
    return np.where((values >= low) & (values <= high), values, np.nan)


def convert(survey: Survey, raw: Raw) -> Alerts:
    """One alert for each raw one, even where `faults` would refuse it."""
    heads = np.zeros(len(raw.heads), HEAD)
    context = unknown_context(len(heads))
    rows = np.zeros(len(raw.rows), ROW)
    offsets = raw.offsets.copy()
    survey.measure(raw.rows, rows)
    with np.errstate(all="ignore"):
        rows["flux_err"][survey.foreign_rows(raw)] = 0
        context["solar_system"] = survey.asteroids(raw, rows)
        names = survey.describe(raw.heads, raw.rows.take(raw.offsets[:-1]), heads, context)
    _keep_usable(rows, offsets, heads, survey.names_exposures)
    heads["object_id"] = np.where(is_object_id(names), names, b"")
    heads["ra"] = within(heads["ra"], -360, 360) % 360
    heads["dec"] = within(heads["dec"], -90, 90)
    heads["survey"] = ALERT_SURVEYS.index(survey.name)
    return Alerts(heads, context, rows[: offsets[-1]], offsets)


def faults(alerts: Alerts) -> dict[int, str]:
    """The reason for each alert, by position, that cannot be given a packet."""
    heads = alerts.heads
    tests = {
        "the alert has no valid alert id": heads["alert_id"] == 0,
        "the alert has no valid object id": heads["object_id"] == b"",
        "the alert has no valid position": np.isnan(heads["ra"] + heads["dec"]),
        "the alert has no valid time": np.isnan(heads["mjd"]),
        OVER_MAX_ROWS: alerts.offsets[1:] - alerts.offsets[:-1] + heads["n_bad_rows"] > MAX_ROWS,
    }
    return {index: why for why, mask in tests.items() for index in mask.nonzero()[0].tolist()}


def is_object_id(names: np.ndarray) -> np.ndarray:
    """Whether each is a letter or digit, then printable ASCII, and fits in HEAD."""
    codes = names.astype(TYPES["name"]).view("u1").reshape(-1, np.dtype(TYPES["name"]).itemsize)
    length = (codes != 0).sum(axis=1)
    printable = (codes > ord(" ")) & (codes <= ord("~"))
    return (
        (printable.argmin(axis=1) == length)
        & (length <= HEAD["object_id"].itemsize)
        & _ALPHANUMERIC[codes[:, 0]]
    )


_ALPHANUMERIC = np.array([bytes([code]).isalnum() for code in range(256)])


@kernel
def _keep_usable(rows: np.ndarray, offsets: np.ndarray, heads: np.ndarray, named: bool) -> None:
    """Note each trigger in its head; then close up the usable rows, counting the others.

    Another programme's rows are not counted: even their number is private.
    """
    for j in range(0 if named else len(rows)):
        rows[j].exposure = exposure_at(rows[j].mjd, rows[j].band)
    kept = start = 0
    for i in range(len(heads)):
        head = heads[i]
        trigger = rows[start]
        stop = offsets[i + 1]
        head.alert_id = head.alert_id or trigger.source_id
        head.mjd = trigger.mjd if FIRST_MJD < trigger.mjd < LAST_MJD else np.nan
        head.exposure = trigger.exposure
        head.band = trigger.band
        head.programme = trigger.programme
        for j in range(start, stop):
            row = rows[j]
            is_others = row.programme != PUBLIC and row.programme != head.programme
            head.has_others_rows |= is_others
            if (
                row.band != NO_BAND
                and FIRST_MJD < row.mjd < LAST_MJD
                and abs(row.flux) < GREATEST_FLUX
                and LEAST_ERROR < row.flux_err < GREATEST_FLUX
            ):
                if kept < j:
                    rows[kept] = row
                kept += 1
            elif not is_others:
                head.n_bad_rows += 1
        start = stop
        offsets[i + 1] = kept
