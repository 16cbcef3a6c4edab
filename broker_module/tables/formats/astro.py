"""Parquet, FITS and VOTable files, with the units and header keys that they declare."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from broker_module.errors import InputError
from broker_module.tables.columns import has_role, is_key
from broker_module.tables.formats import memory
from broker_module.tables.rows import Rows

BLOCK_ROWS = 100_000
BLOCK_CURVES = 500  # in a table whose every row holds a light curve
_SNANA_HALF = re.compile(r"(HEAD|PHOT)(?=\.FITS(\.gz)?$)", re.IGNORECASE)


class Described(NamedTuple):
    """What astropy's header says of a table, in an ECSV or Parquet file."""

    units: dict[str, str]
    header: dict[str, Any]
    separator: str
    needs_astropy: bool  # it has Times, masks or coordinates, each kept in columns of its own kind


@contextmanager
def _astropy_reading() -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of units and keys that break a standard
            yield
    except (InputError, UnicodeDecodeError):
        raise
    except Exception as error:  # its readers' errors share no base
        raise InputError(f"cannot be read as a table: {error}") from error


def describe(yaml: Sequence[str], chosen: Sequence[str]) -> Described:
    from astropy.table.meta import get_header_from_yaml

    with _astropy_reading():
        found = get_header_from_yaml(yaml)
        meta = found.get("meta") or {}
        classes = [kind["__class__"] for kind in meta.get("__serialized_columns__", {}).values()]
        return Described(
            {column["name"]: column["unit"] for column in found["datatype"] if "unit" in column},
            memory.header_of(meta, chosen),
            found.get("delimiter", " "),
            any(not name.startswith("astropy.units.") for name in classes),
        )


def table_rows(source: Any, kind: str, chosen: Sequence[str]) -> Iterator[Rows]:
    """The rows of a file that astropy reads whole."""
    from astropy.table import Table

    options = {"use_names_over_ids": True} if kind == "votable" else {}
    with _astropy_reading():
        table = Table.read(source, format=kind, **options)
    yield from _in_blocks(table, chosen)


def _in_blocks(table: Any, chosen: Sequence[str]) -> Iterator[Rows]:
    for start in range(0, len(table), BLOCK_ROWS):
        yield memory.rows_of(table[start : start + BLOCK_ROWS], chosen, start)


def parquet_rows(path: Path, chosen: Sequence[str]) -> Iterator[Rows]:
    import pyarrow.parquet as pq

    with path.open("rb") as file:
        parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        schema = parquet.schema_arrow
        described = Described(
            memory.field_units(schema), memory.schema_keys(schema, chosen), "", needs_astropy=False
        )
        if yaml := (schema.metadata or {}).get(b"table_meta_yaml"):
            described = describe(yaml.decode().splitlines(), chosen)
        if described.needs_astropy:
            yield from table_rows(path, "parquet", chosen)
            return
        size, done = BLOCK_CURVES if any(map(pa.types.is_nested, schema.types)) else BLOCK_ROWS, 0
        for batch in parquet.iter_batches(size, use_threads=False):
            rows = Rows.of(pa.Table.from_batches([batch]), described.units, done)
            yield rows.with_header(described.header)
            done += len(batch)


def fits_rows(path: Path, chosen: Sequence[str]) -> Iterator[Rows]:
    table = _fits_table(path)
    if "PTROBS_MIN" in table.colnames:
        if not (points := _other_half(path)):
            raise InputError("it is SNANA's HEAD file, and its PHOT file must lie beside it")
        yield from _snana_rows(table, _fits_table(points), chosen)
    elif "FLUXCAL" in table.colnames and "MJD" in table.colnames and (table["MJD"] == -777).any():
        if not (objects := _other_half(path)):
            raise InputError("it is SNANA's PHOT file, and its HEAD file must lie beside it")
        yield from _snana_rows(_fits_table(objects), table, chosen)
    else:
        yield from _in_blocks(table, chosen)


def without_other_halves(sources: Sequence[Any]) -> list[Any]:
    """The sources, with each pair of SNANA's HEAD and PHOT files named once."""
    paths = {source for source in sources if isinstance(source, Path)}
    twice = {_other_half(path) for path in paths if "HEAD.FITS" in path.name.upper()}
    return [source for source in sources if not (isinstance(source, Path) and source in twice)]


def _other_half(path: Path) -> Path | None:
    swapped = {"HEAD": "PHOT", "PHOT": "HEAD", "head": "phot", "phot": "head"}
    name = _SNANA_HALF.sub(lambda half: swapped.get(half[1], half[1]), path.name)
    bare = name.removesuffix(".gz")
    others = (path.with_name(each) for each in (name, bare, bare + ".gz") if name != path.name)
    return next((other for other in others if other.is_file()), None)


def _fits_table(path: Path) -> Any:
    """The file's light curve, else its first table, with the keys of the primary header too."""
    from astropy.io import fits
    from astropy.table import Table

    with _astropy_reading(), fits.open(path, character_as_bytes=True) as units:
        tables = [unit for unit in units if isinstance(unit, (fits.BinTableHDU, fits.TableHDU))]
        curves = [unit for unit in tables if has_role(unit.columns.names, "time")]
        if not tables or len(curves) > 1:
            raise InputError(f"it must hold one table of photometry, and has {len(curves)}")
        unit = (curves or tables)[0]
        keys = {**units[0].header, **unit.header}
        table = Table.read(unit, astropy_native=True, unit_parse_strict="silent")
    table.meta = {key: value for key, value in keys.items() if isinstance(value, (str, int, float))}
    return table


def _snana_rows(objects: Any, points: Any, chosen: Sequence[str]) -> Iterator[Rows]:
    """Each row of the HEAD file points at its object's rows in the PHOT file."""
    first, last = (np.array(objects[f"PTROBS_{end}"], np.int64) for end in ("MIN", "MAX"))
    counts = (last - first + 1).clip(0)
    if (first < 1).any() or (last > len(points)).any() or counts.sum() > len(points):
        raise InputError("its HEAD and PHOT files do not belong together")
    points.meta = {**points.meta, **objects.meta}
    known = [name for name in objects.colnames if is_key(name, chosen)]
    for start in range(0, len(objects), BLOCK_CURVES):
        own = slice(start, start + BLOCK_CURVES)
        owners = np.arange(len(counts[own])).repeat(counts[own])
        before = counts[own].cumsum() - counts[own]
        places = np.arange(len(owners)) + (first[own] - before)[owners]
        header = {
            name: memory.as_column(name, objects[name][own])[0].take(owners) for name in known
        }
        rows = memory.rows_of(points[places - 1], chosen)
        yield Rows(rows.table, rows.units, places, "PHOT row").with_header(header)
