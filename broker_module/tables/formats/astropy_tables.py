"""What only astropy can read: VOTables, and the Times, masks and units that it saves elsewhere."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from broker_module.errors import InputError
from broker_module.tables.formats import memory
from broker_module.tables.rows import BLOCK_ROWS, Rows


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


def describe(yaml: Sequence[str], chosen: Sequence[str]) -> Described:
    from astropy.table.meta import get_header_from_yaml

    with astropy_reading():
        found = get_header_from_yaml(yaml)
        meta = found.get("meta") or {}
        classes = [kind["__class__"] for kind in meta.get("__serialized_columns__", {}).values()]
        return Described(
            {column["name"]: column["unit"] for column in found["datatype"] if "unit" in column},
            memory.header_of(meta, chosen),
            found.get("delimiter", " "),
            any(not name.startswith("astropy.units.") for name in classes),
        )


def astropy_rows(source: Any, kind: str, chosen: Sequence[str], done: int = 0) -> Iterator[Rows]:
    """The rows of a VOTable, or of the block of another file that follows `done` rows."""
    from astropy.table import Table

    options = {"use_names_over_ids": True} if kind == "votable" else {}
    with astropy_reading():
        table = Table.read(source, format=kind, **options)
    for start in range(0, len(table), BLOCK_ROWS):
        yield memory.rows_of(table[start : start + BLOCK_ROWS], chosen, done + start)
