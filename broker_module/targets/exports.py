"""A list as a file: CSV, a telescope's starlist, or the TOM Toolkit's import format."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any, Callable

from broker_module.errors import InputError
from broker_module.output import spreadsheet_text
from broker_module.targets import dates
from broker_module.targets.positions import sexagesimal
from broker_module.targets.rows import COLUMNS

Row = dict[str, Any]
_NAME_WIDTH = 15  # of a starlist
_TOM_EXTRAS = (
    "night",
    "night_mag",
    "night_band",
    "night_mag_is",
    "likeliest_class",
    "peak_mjd",
    "known_class",
    "public",
    "id",
    "warnings",
)
_LONG_NUMBER = re.compile(r"[0-9]{12,}")  # which a spreadsheet shows rounded, and saves so


def csv_text(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    """CSV in which text stays text when a spreadsheet opens it."""
    text = io.StringIO()
    # Under this ending the writer quotes a cell that holds either of its characters.
    writer = csv.writer(text, lineterminator="\r\n")
    writer.writerow(header)
    writer.writerows(
        [spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue().replace("\r\n", "\n")


def as_csv(rows: Iterable[Row]) -> str:
    """Every column."""
    return csv_text(COLUMNS, ([_cell(row, name) for name in COLUMNS] for row in rows))


def as_spreadsheet(rows: Iterable[Row]) -> str:
    """As CSV, but with long ids written as `="170028500619100295"`, which keeps every digit."""

    def cell(row: Row, name: str) -> Any:
        is_long = name in ("object_id", "alert_id") and _LONG_NUMBER.fullmatch(str(row[name]))
        return _Digits(row[name]) if is_long else _cell(row, name)

    table = csv_text(COLUMNS, ([cell(row, name) for name in COLUMNS] for row in rows))
    return "\N{ZERO WIDTH NO-BREAK SPACE}" + table  # by which Excel knows UTF-8


def as_starlist(rows: Iterable[Row]) -> str:
    """For Keck and Lick: 15 columns of name, the position and equinox, and a comment."""
    lines = []
    for row in map(_placed, rows):
        name = _word(row["object_id"])
        # Rubin's ids are longer than the field, and differ most at their ends.
        notes = [name] if len(name) > _NAME_WIDTH else []
        if row["warnings"]:
            notes.append(row["warnings"])
        if row["night_mag"] is not None:
            band = _word(row["night_band"] or "mag")
            notes.append(f"{band}={row['night_mag']:.1f} ({row['night_mag_is']})")
        if likeliest := row["likeliest_class"]:
            notes.append(f"{likeliest} {row[f'p_{likeliest}']:.0%}")
        if row["oddity_reason"]:
            notes.append(
                f"odd: {' '.join(map(_word, row['oddity_reason'].replace(',', ' ').split()))}"
            )
        if known := row["catalogue_class"] or row["known_class"]:
            notes.append(f"known {_word(known)}")
        if row["peak_mjd"] is not None:
            notes.append(f"peak {dates.day(row['peak_mjd'])}")
        if row["best_time"]:
            notes.append(f"best {row['best_time'][-5:]} UT")
        position = " ".join(sexagesimal(row["ra"], row["dec"], " "))
        comment = f" # {', '.join(notes)}" if notes else ""
        lines.append(f"{name[-_NAME_WIDTH:]:<{_NAME_WIDTH}} {position} 2000.0{comment}\n")
    return "".join(lines)


def as_tom(rows: Iterable[Row]) -> str:
    """Sidereal targets. The Toolkit keeps the columns that it does not know as a target's tags."""
    header = ("name", "type", "ra", "dec", "epoch", *_TOM_EXTRAS)
    fixed = {"type": "SIDEREAL", "epoch": 2000}
    targets = ({**row, **fixed, "name": row["object_id"]} for row in map(_placed, rows))
    return csv_text(header, ([_cell(target, name) for name in header] for target in targets))


FORMATS: dict[str, Callable[[Iterable[Row]], str]] = {
    "csv": as_csv,
    "spreadsheet": as_spreadsheet,
    "starlist": as_starlist,
    "tom": as_tom,
}


class _Digits:
    """A formula that gives a number's digits as text. Being no `str`, it is written as it is."""

    def __init__(self, digits: str | int) -> None:
        self._digits = digits

    def __str__(self) -> str:
        return f'="{self._digits}"'


def _cell(row: Row, name: str) -> Any:
    value = row[name]
    if isinstance(value, float):
        return round(value, 6 if name in ("ra", "dec") else 3)
    return " ".join(value) if isinstance(value, list) else value


def _word(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.+-]|^[+-]", "_", text) or "_"


def _placed(row: Row) -> Row:
    if row["ra"] is None or row["dec"] is None:
        raise InputError(f"{row['object_id']!r:.40} has no position: give `fit` its ra and dec")
    return row
