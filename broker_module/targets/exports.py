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
)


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


def as_starlist(rows: Iterable[Row]) -> str:
    """Keck's format: 15 columns of name, the position and equinox, and a comment."""
    lines = []
    for row in map(_placed, rows):
        name = _word(row["object_id"])
        # Rubin's ids are longer than the field, and differ most at their ends.
        notes = [name] if len(name) > _NAME_WIDTH else []
        if not row["public"]:
            notes.append("private")
        if row["night_mag"] is not None:
            band = _word(row["night_band"] or "mag")
            notes.append(f"{band}={row['night_mag']:.1f} ({row['night_mag_is']})")
        if likeliest := row["likeliest_class"]:
            notes.append(f"{likeliest} {row[f'p_{likeliest}']:.0%}")
        if row["known_class"]:
            notes.append(f"known {_word(row['known_class'])}")
        if row["peak_mjd"] is not None:
            notes.append(f"peak {dates.utc(row['peak_mjd'])[:10]}")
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
    "starlist": as_starlist,
    "tom": as_tom,
}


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
