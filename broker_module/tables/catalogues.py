"""A catalogue: a table in any format with a position, and perhaps a name and a class, per row."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from broker_module.errors import InputError
from broker_module.tables.angles import degrees_in, on_the_sky
from broker_module.tables.columns import NO_CLASS, listing, plain
from broker_module.tables.formats import read_rows
from broker_module.tables.rows import Rows

# Without case or punctuation. The first that a table has wins.
_HEADINGS = {
    "ra": ("ra", "radeg", "raj2000", "rightascension"),
    "dec": ("dec", "decdeg", "declination", "decl", "dej2000", "decj2000"),
    "name": ("name", "iauname", "iauid", "objectid", "id"),
    "prefix": ("nameprefix",),
    "kind": ("type", "objtype", "class", "classification", "knownclass"),
}


class Entry(NamedTuple):
    """One row of a catalogue."""

    name: str
    kind: str | None  # None if it is listed but has no class yet, as most of TNS
    ra: float
    dec: float


def read_catalogue(path: Path) -> Iterator[Entry]:
    """The rows that have a position. Without a column of classes, each is of kind `classified`."""
    headings = [name for names in _HEADINGS.values() for name in names]
    try:
        # Positions are what counts, so an observer's name in another encoding does no harm.
        for rows in read_rows(path, headings, of_objects=True, errors="replace"):
            yield from _entries(rows)
    except InputError as error:
        raise InputError(
            f"cannot read the catalogue {path}, a table with the columns ra and dec: {error}"
        ) from error


def _entries(rows: Rows) -> Iterator[Entry]:
    names = [plain(name) for name in rows.names]
    places = {
        role: names.index(heading)
        for role, headings in _HEADINGS.items()
        for heading in reversed(headings)
        if heading in names
    }
    if "ra" not in places or "dec" not in places:
        raise InputError(f"its columns are {listing(rows.names)}")
    column = {role: rows.names[place] for role, place in places.items()}
    rows = replace(rows, table=rows.table.select(list(places.values())))  # others may share a name

    ra, dec = (degrees_in(rows, column[role], role) for role in ("ra", "dec"))
    placed = ~(np.isnan(ra) & np.isnan(dec))
    rows.refuse(column["ra"], placed & ~on_the_sky(ra, np.zeros(1)), "is no right ascension")
    rows.refuse(column["dec"], placed & ~on_the_sky(ra, dec), "is no declination")
    rows = rows.keep(placed)

    def cells(role: str, default: str) -> list[str]:
        if role not in column:
            return [default] * len(rows)
        return [" ".join(cell.split()) for cell in rows.text(column[role]).to_pylist()]

    titles = (f"{a} {b}".strip() for a, b in zip(cells("prefix", ""), cells("name", "")))
    kinds = (None if kind.lower() in NO_CLASS else kind for kind in cells("kind", "classified"))
    return map(Entry, titles, kinds, ra[placed].tolist(), dec[placed].tolist())
