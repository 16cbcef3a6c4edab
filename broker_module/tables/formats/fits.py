"""FITS tables, SNANA's pairs of HEAD and PHOT files among them, a block of rows at a time."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from broker_module.errors import InputError
from broker_module.tables.columns import has_role
from broker_module.tables.formats import memory
from broker_module.tables.formats.astropy_tables import astropy_reading
from broker_module.tables.rows import BLOCK_ROWS, Rows

_SNANA_HALF = re.compile(r"(HEAD|PHOT)(?=\.FITS(\.gz)?$)", re.IGNORECASE)
_SNANA_END_MJD = -777  # the row after each object's last
_FITS_BLOCK_BYTES = 2880
_MOST_BYTES = 8 << 20  # of rows at once: a catalogue may have a hundred columns


def fits_rows(path: Path) -> Iterator[Rows]:
    with _opened(path) as table:
        is_head = "PTROBS_MIN" in table.names
        if not (is_head or _is_snana_phot(table)):
            for start in range(0, len(table), table.block_rows):
                yield memory.rows_of(table.rows(start, start + table.block_rows), start)
            return
        if not (other_path := _other_half(path)):
            this, lacking = ("HEAD", "PHOT") if is_head else ("PHOT", "HEAD")
            raise InputError(
                f"it is SNANA's {this} file, and its {lacking} file must lie beside it"
            )
        with _opened(other_path) as other:
            head, points = (table, other) if is_head else (other, table)
            yield from _snana_rows(head.rows(0, len(head)), points)


def without_other_halves(sources: Sequence[Any]) -> list[Any]:
    """The sources, with each pair of SNANA's HEAD and PHOT files named once."""
    paths = {source for source in sources if isinstance(source, Path)}
    twice = {_other_half(path) for path in paths if "HEAD.FITS" in path.name.upper()}
    return [source for source in sources if not (isinstance(source, Path) and source in twice)]


@contextmanager
def _opened(path: Path) -> Iterator[_FitsTable]:
    from astropy.io import fits

    with astropy_reading():
        units = fits.open(path, character_as_bytes=True)
    with units:
        with astropy_reading():
            tables = [u for u in units if isinstance(u, (fits.BinTableHDU, fits.TableHDU))]
            curves = [unit for unit in tables if has_role(unit.columns.names, "time")]
            keys = dict(units[0].header.copy(strip=True))
        if not tables or len(curves) > 1:
            raise InputError(f"it must hold one table of photometry, and has {len(curves)}")
        yield _FitsTable((curves or tables)[0], keys)


class _FitsTable:
    """A file's light curve, else its first table, with the keys of the primary header too."""

    def __init__(self, unit: Any, primary_keys: dict[str, Any]) -> None:
        self._unit = unit
        self._primary_keys = primary_keys
        self.names = unit.columns.names
        self.block_rows = min(BLOCK_ROWS, _MOST_BYTES // (unit.header["NAXIS1"] + 1) + 1)

    def __len__(self) -> int:
        return self._unit.header["NAXIS2"]

    def rows(self, start: int, stop: int) -> Any:
        """These rows as an astropy Table."""
        has_heap = self._unit.header["PCOUNT"]  # lists of any length, which lie after all the rows
        with astropy_reading():
            if len(self) <= self.block_rows or has_heap:
                return self._whole[start:stop]
            return self._table_of(self._unit_of(start, min(stop, len(self))))

    @cached_property
    def _whole(self) -> Any:
        return self._table_of(self._unit)

    def _unit_of(self, start: int, stop: int) -> Any:
        """A table of these rows alone: astropy converts all the rows of one that it is given."""
        header = self._unit.header.copy()
        header["NAXIS2"] = stop - start
        size = (stop - start) * header["NAXIS1"]
        place = self._unit.fileinfo()
        place["file"].seek(place["datLoc"] + start * header["NAXIS1"])
        data = place["file"].read(size)
        if len(data) < size:
            raise InputError("it is cut short")
        stored = header.tostring().encode() + data + bytes(-size % _FITS_BLOCK_BYTES)
        return type(self._unit).fromstring(stored, uint=True, character_as_bytes=True)

    def _table_of(self, unit: Any) -> Any:
        from astropy.table import Table

        table = Table.read(unit, astropy_native=True, unit_parse_strict="silent")
        table.meta = {**self._primary_keys, **table.meta}
        return table


def _is_snana_phot(table: _FitsTable) -> bool:
    if "FLUXCAL" not in table.names or "MJD" not in table.names:
        return False
    return bool((table.rows(0, BLOCK_ROWS)["MJD"] == _SNANA_END_MJD).any())


def _other_half(path: Path) -> Path | None:
    swapped = {"HEAD": "PHOT", "PHOT": "HEAD", "head": "phot", "phot": "head"}
    name = _SNANA_HALF.sub(lambda half: swapped.get(half[1], half[1]), path.name)
    bare = name.removesuffix(".gz")
    others = (path.with_name(each) for each in (name, bare, bare + ".gz") if name != path.name)
    return next((other for other in others if other.is_file()), None)


def _snana_rows(objects: Any, points: _FitsTable) -> Iterator[Rows]:
    """Each row of the HEAD file points at its object's rows in the PHOT file, counting from 1."""
    first, last = (np.array(objects[f"PTROBS_{end}"], np.int64) for end in ("MIN", "MAX"))
    counts = (last - first + 1).clip(0)
    if (first < 1).any() or (last > len(points)).any() or counts.sum() > len(points):
        raise InputError("its HEAD and PHOT files do not belong together")
    filled = np.flatnonzero(counts)
    block_of = counts[filled].cumsum() // BLOCK_ROWS
    for own in filter(len, np.split(filled, np.flatnonzero(np.diff(block_of)) + 1)):
        owners = np.arange(len(own)).repeat(counts[own])
        before = counts[own].cumsum() - counts[own]
        places = np.arange(len(owners)) + (first[own] - before)[owners]
        keys = {name: partial(_repeated, objects[name], own, owners) for name in objects.colnames}
        block = points.rows(places.min() - 1, places.max())[places - places.min()]
        block.meta = {**block.meta, **objects.meta}
        rows = memory.rows_of(block)
        yield replace(rows, origins=places, place_name="PHOT row", header={**rows.header, **keys})


def _repeated(column: Any, own: np.ndarray, owners: np.ndarray) -> Any:
    return memory.as_column(column.name, column[own])[0].take(owners)
