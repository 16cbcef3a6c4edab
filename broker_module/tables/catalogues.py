"""A catalogue: a table in any format with a position, and perhaps a name and a class, per row."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from broker_module.errors import InputError
from broker_module.tables.angles import degrees_in, on_the_sky
from broker_module.tables.columns import USUAL_NAMES, listing, plain
from broker_module.tables.formats import read_rows
from broker_module.tables.rows import NO_CLASS, Rows

# Without case or punctuation. The first that a table has wins.
_HEADINGS = {
    **{role: tuple(chain(*USUAL_NAMES[role])) for role in ("ra", "dec")},
    "name": ("name", "iauname", "iauid", "objectid", "id"),
    "prefix": ("nameprefix",),
}
POSITION_HEADINGS = (*_HEADINGS["ra"], *_HEADINGS["dec"])
_CLASS_HEADINGS = ("type", "objtype", "class", "classification", "knownclass")
EVERY_ROW = "all"  # in place of a column of classes
# A word for "none yet". A guess, such as "Ia?" or "SN candidate", still wants its spectrum.
_NOT_YET = re.compile(
    r"\?|cand|unclass|unconf|untyped|unk\b|pending|possible|probable|await|needs|\b(not?|none)\b"
    r"|^(tb[acd]|at|psn|ot|transient|new|todo|false|0|\W+)$",
    re.IGNORECASE,
)
# Some cell of a column of classes is like this. The TOM Toolkit's `type`, SIDEREAL, is not.
_A_CLASS = re.compile(
    r"^(s[ln]|i{1,2}([abcnpl]{0,2})\b|tde|agn|qso|cv|lbv|lrn|ilrt|kn|grb|frb|f?bot|cc|yso|var)"
    r"|nova|star|galaxy|quasar|blazar|seyfert|dwarf|afterglow|tidal|type|^(other|yes|true)$",
    re.IGNORECASE,
)


class Entry(NamedTuple):
    """One row of a catalogue."""

    name: str
    kind: str | None  # None if it is listed but has no class yet, as most of TNS
    ra: float  # NaN, as `dec`, if the row has no position
    dec: float


def read_catalogue(path: Path, class_column: str | None = None) -> Iterator[Entry]:
    """Every row. Without a column of classes, each is of kind `classified`.

    If it is in doubt which column has the classes, the error asks for `class_column`.
    """
    headings = [name for names in (*_HEADINGS.values(), _CLASS_HEADINGS) for name in names]
    try:
        # Positions are what counts, so an observer's name in another encoding does no harm.
        blocks = list(read_rows(path, headings, of_objects=True, errors="replace"))
        places = [positions(rows) for rows in blocks]
    except InputError as error:
        raise InputError(
            f"cannot read the catalogue {path}, a table with the columns ra and dec: {error}"
        ) from error
    kinds = iter(_kinds(blocks, class_column, path))
    for rows, (ra, dec) in zip(blocks, places):
        parts = (_cells(rows, _place(rows, role)) for role in ("prefix", "name"))
        names = [" ".join(words).strip() for words in zip(*parts)]
        yield from map(Entry, names, kinds, ra.tolist(), dec.tolist())


def _place(rows: Rows, role: str) -> int | None:
    names = [plain(name) for name in rows.names]
    return next((names.index(name) for name in _HEADINGS[role] if name in names), None)


def _only(rows: Rows, places: list[int]) -> Rows:
    """Other columns may share a name with these."""
    return replace(rows, table=rows.table.select(places))


def _cells(rows: Rows, place: int | None) -> list[str]:
    if place is None:
        return [""] * len(rows)
    cells = _only(rows, [place]).text(rows.names[place]).to_pylist()
    return [" ".join(cell.split()) for cell in cells]


def positions(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """NaN where either angle has no digit, as `n/a` or `TBD`. One that is wrong is refused."""
    places = [place for role in ("ra", "dec") if (place := _place(rows, role)) is not None]
    if len(places) < 2:
        raise InputError(f"its columns are {listing(rows.names)}")
    rows = _only(rows, places)
    ra_name, dec_name = rows.names
    written = np.ones(len(rows), bool)
    for name in filter(rows.is_text, rows.names):
        written &= rows.like(name, r"\d")
    ra, dec = np.full((2, len(rows)), np.nan)
    ra[written] = degrees_in(rows.keep(written), ra_name, "ra")
    dec[written] = degrees_in(rows.keep(written), dec_name, "dec")
    placed = ~np.isnan(ra) & ~np.isnan(dec)
    rows.refuse(ra_name, placed & ~on_the_sky(ra, np.zeros(1)), "is no right ascension")
    rows.refuse(dec_name, placed & ~on_the_sky(ra, dec), "is no declination")
    return np.where(placed, ra, np.nan), np.where(placed, dec, np.nan)


def _kinds(blocks: list[Rows], chosen: str | None, path: Path) -> list[str | None]:
    """Each row's class, from the `chosen` column or from the only one that can be meant."""
    names = blocks[0].names if blocks else []

    def column(name: str) -> list[str]:
        places = (rows.names.index(name) if name in rows.names else None for rows in blocks)
        return [cell for rows, place in zip(blocks, places) for cell in _cells(rows, place)]

    def doubt(why: str) -> InputError:
        return InputError(
            f"which column of the catalogue {path} has the classes? {why}. Name it with "
            f"--catalogue-class COLUMN, or give --catalogue-class {EVERY_ROW} if every row is "
            "classified"
        )

    if chosen and chosen != EVERY_ROW:
        named = [name for name in names if plain(name) == plain(chosen)]
        if not named:
            raise doubt(f"It has no {chosen!r:.40}, but {listing(names)}")
        return _classes(column(named[0]))
    possible = [name for name in names if re.search("class|type", plain(name))]
    if chosen or not possible:
        return ["classified"] * sum(map(len, blocks))

    usual = {name: column(name) for name in possible if plain(name) in _CLASS_HEADINGS}
    readings = {name: _classes(cells) for name, cells in usual.items() if _holds_classes(cells)}
    if not readings:
        raise doubt(f"Nothing in {listing(possible)} is clearly a class")
    # A column in which nothing is classified contradicts none.
    filled = {name: kinds for name, kinds in readings.items() if any(kinds)} or readings
    if len({tuple(map(bool, kinds)) for kinds in filled.values()}) > 1:
        raise doubt(f"{listing(list(filled))} disagree on which rows have one")
    return next(iter(filled.values()))


def _classes(cells: list[str]) -> list[str | None]:
    given = {cell for cell in set(cells) if cell.lower() not in NO_CLASS}
    classes = {cell for cell in given if not _NOT_YET.search(cell)}
    return [cell if cell in classes else None for cell in cells]


def _holds_classes(cells: list[str]) -> bool:
    """Whether a column is empty so far, or has some class that an astronomer would know."""
    given = [kind for kind in _classes(list(set(cells))) if kind]
    return not given or any(_A_CLASS.search(kind) for kind in given)
