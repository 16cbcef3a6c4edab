"""The history's tables, what the store asks of a database, and how a database fails."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from broker_module.errors import RainbowError

FORMAT_VERSION = 2

Row = tuple[Any, ...]


class Table(NamedTuple):
    name: str
    columns: dict[str, str]  # with their types, as PostgreSQL names them
    key: tuple[str, ...]


# A `name` is survey:object_id. `journal` explains the first two tables, and `sky` the third.
_CONTENTS = {"checksum": "bigint", "sightings": "bytea", "reports": "bytea"}
OBJECTS = Table(
    "rainbow_journals",
    {
        "name": "text",
        "written": "integer",
        "alerted": "integer",
        "last_mjd": "float8",
        "next_part": "integer",
        "cells": "bytea",
        **_CONTENTS,
    },
    ("name",),
)
PARTS = Table(
    "rainbow_parts",
    {"name": "text", "needed_until": "float8", "number": "integer", "size": "integer", **_CONTENTS},
    ("name", "needed_until", "number"),
)
PLACES = Table(
    "rainbow_places",
    {"cell": "bigint", "name": "text", "mjd": "float8", "ra": "float8", "dec": "float8"},
    ("cell", "name", "mjd", "ra", "dec"),
)
NOTES = Table("rainbow_notes", {"name": "text", "value": "text"}, ("name",))
FORMAT = Table("rainbow_format", {"version": "integer"}, ("version",))


class StoreError(RainbowError):
    """The history cannot be used until somebody acts: a full disk, no permission, a wrong file."""


class StoreUnavailable(RainbowError):  # noqa: N818
    """The history cannot be reached just now. The same batch can safely be offered again."""


class StoreBusy(StoreUnavailable):
    """Another process has held a lock for long."""


class Database(Protocol):
    """The little that differs between SQLite and PostgreSQL. Use it inside a transaction."""

    where: str  # for messages; it holds no password

    def transaction(self, write: bool = True) -> AbstractContextManager[None]:
        """Commit the block or undo it, and turn the driver's errors into ours."""

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> list[Row]:
        """Run SQL that both databases understand, with `?` for each parameter."""

    def has_table(self, name: str) -> bool: ...

    def create(self, table: Table) -> None: ...

    def lock_format(self) -> None:
        """Keep others from setting up or upgrading the tables, until the commit."""

    def lock(self, names: Sequence[str]) -> None:
        """Keep other writers from these objects until the commit. New ones may get empty rows."""

    def select(
        self,
        table: Table,
        columns: Sequence[str],
        key: str,
        values: Sequence[Any],
        at_least: tuple[str, float] | None = None,
    ) -> list[Row]:
        """Rows whose `key` is among `values`, and which reach a bound in another column."""

    def insert(self, table: Table, rows: Sequence[Row]) -> None:
        """Add whole rows, but for those whose key is there already."""

    def update(self, table: Table, columns: Sequence[str], rows: Sequence[Row]) -> None:
        """Set `columns` in rows that exist. The first of them is the key."""

    def delete(self, table: Table, columns: Sequence[str], rows: Sequence[Row]) -> None:
        """Remove the rows that have these values in `columns`."""

    def close(self) -> None: ...


def create_statement(table: Table, spellings: dict[str, str]) -> str:
    """CREATE TABLE, with a database's own spellings of some types."""
    columns = (
        f"{name} {spellings.get(kind, kind)} NOT NULL" for name, kind in table.columns.items()
    )
    return f"CREATE TABLE {table.name} ({', '.join(columns)}, PRIMARY KEY ({', '.join(table.key)}))"
