"""What astropy reads for us: its formats of text, VOTables, and the Times and masks it saves."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from broker_module.errors import InputError
from broker_module.tables.formats import memory
from broker_module.tables.rows import BLOCK_ROWS, Rows

# How to know each by its first lines. astropy's own guess would take any text for some table.
_TEXT_FORMATS = {
    "cds": r"\nByte-by-byte Description",  # VizieR's, and the AAS journals' machine-readable tables
    "ipac": r"\A\\\w+ *=|\|\s*\n(\|[ -]*(double|real|float|int|long|char|date)[ -]*){2,}\|\s*\n",
    "rdb": r"\n\d*[NS](\t\d*[NS])+\r?\n",
    "rst": r"\A=+( +=+)+\s",
    "sextractor": r"\A# +1 \w+.*\n# +2 \w",
    "tdat": r"\A<HEADER>",
}


def text_format(start: str) -> str | None:
    """astropy's name for the format of a text that starts so, if it is more than delimited."""
    is_aligned = len(set(map(len, start.splitlines()[:-1]))) == 1  # so a cell may be blank
    if is_aligned and re.match(r".+\n-+( -+)+\r?\n", start):
        return "ascii.fixed_width_two_line"
    return next((f"ascii.{k}" for k, mark in _TEXT_FORMATS.items() if re.search(mark, start)), None)


class Described(NamedTuple):
    """What astropy's header says of a table, in an ECSV or Parquet file."""

    units: dict[str, str]
    header: dict[str, Any]
    separator: str
    needs_astropy: bool  # it has Times, masks or coordinates, each kept in columns of its own kind


@contextmanager
def astropy_reading() -> Iterator[None]:
    """Refuse what astropy cannot read as we do any other table."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of units and keys that break a standard
            yield
    except (InputError, UnicodeDecodeError):
        raise
    except Exception as error:  # its readers' errors share no base
        raise InputError(f"cannot be read as a table: {error}") from error


def describe(yaml: Sequence[str]) -> Described:
    from astropy.table.meta import get_header_from_yaml

    with astropy_reading():
        found = get_header_from_yaml(yaml)
        meta = found.get("meta") or {}
        classes = [kind["__class__"] for kind in meta.get("__serialized_columns__", {}).values()]
        return Described(
            {column["name"]: column["unit"] for column in found["datatype"] if "unit" in column},
            memory.header_of(meta),
            found.get("delimiter", " "),
            any(not name.startswith("astropy.units.") for name in classes),
        )


def astropy_rows(source: Any, kind: str, done: int = 0, **options: Any) -> Iterator[Rows]:
    """The rows of a file, or of a block of one that follows `done` rows."""
    from astropy.table import Table

    with astropy_reading():
        table = Table.read(source, format=kind, **options)
    for start in range(0, len(table), BLOCK_ROWS):
        yield memory.rows_of(table[start : start + BLOCK_ROWS], done + start)
