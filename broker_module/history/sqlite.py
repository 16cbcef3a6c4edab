"""The history in a SQLite file, which the workers of one machine can share."""

from __future__ import annotations

import json
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from broker_module.history.database import (
    FORMAT,
    PLACES,
    Row,
    StoreBusy,
    StoreError,
    Table,
    create_statement,
)

BUSY_SECONDS = 20.0
WAL_BYTES = 64 << 20  # a write-ahead log that passes this is copied into the file

_CACHE = "cache_size = -32768"  # kB
_TEMPORARY = ("journal_mode = MEMORY", "synchronous = OFF")
_SHARED = ("journal_mode = WAL", "synchronous = FULL", "wal_autocheckpoint = 0")


class SQLite:
    """With no path, a database that spills to the temporary folder and vanishes when closed."""

    def __init__(self, path: Path | None, read_only: bool = False) -> None:
        self.where = str(path or "the temporary folder")
        self._path = path.resolve() if path else None
        # Reading needs "rw" too, to clear the write-ahead log away on closing. It creates no file.
        self._uri = (
            f"{self._path.as_uri()}?mode={'rw' if read_only else 'rwc'}" if self._path else ""
        )
        with self._errors():
            self._connection = self._connect()
        try:
            with self.transaction(write=False):
                if self.execute("SELECT 1 FROM sqlite_master") and not self.has_table(FORMAT.name):
                    raise StoreError(f"{self.where} is another program's database, not a history")
            writing = (*_SHARED, f"journal_size_limit = {WAL_BYTES}") if path else _TEMPORARY
            self._set((_CACHE, "query_only = ON") if read_only else (_CACHE, *writing))
        except BaseException:
            self.close()
            raise

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(
            self._uri, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )

    def _set(self, pragmas: Sequence[str]) -> None:
        # Workers that start together on a new file race to change its journal mode, and that is
        # the one lock for which SQLite does not wait.
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                with self._errors():
                    for pragma in pragmas:
                        self.execute(f"PRAGMA {pragma}")
                return
            except StoreBusy:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            kind = StoreBusy if "is locked" in str(error) else StoreError
            raise kind(f"cannot use the history in {self.where}: {error}") from error

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[None]:
        with self._errors():
            if write and self._wal_bytes() > WAL_BYTES:
                self._checkpoint()
            with self._connection:
                self.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield

    def _wal_bytes(self) -> int:
        try:
            return Path(f"{self._path}-wal").stat().st_size if self._path else 0
        except FileNotFoundError:
            return 0

    def _checkpoint(self) -> None:
        """Copy the write-ahead log into the file, while nobody can write.

        SQLite before 3.51.3 can corrupt a file if one process commits just as another begins a
        checkpoint. So its own checkpoints are off, and ours run under the write lock, which a
        second connection must hold because a checkpoint cannot be part of a transaction.
        """
        with closing(self._connect()) as guard:
            guard.execute("BEGIN IMMEDIATE")
            self.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> list[Row]:
        return self._connection.execute(statement, parameters).fetchall()

    def has_table(self, name: str) -> bool:
        return bool(self.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]))

    def create(self, table: Table) -> None:
        statement = create_statement(table, {"bytea": "BLOB"})
        self.execute(f"{statement} WITHOUT ROWID" if table is PLACES else statement)

    def lock_format(self) -> None:
        """The transaction already holds the whole file."""

    def lock(self, names: Sequence[str]) -> None:
        """The transaction already holds the whole file."""

    def select(
        self,
        table: Table,
        columns: Sequence[str],
        key: str,
        values: Sequence[Any],
        at_least: tuple[str, float] | None = None,
    ) -> list[Row]:
        # A column of SQLite can hold any type, and a damaged one must still come as bytes.
        wanted = (
            f"CAST(stored.{name} AS BLOB)" if table.columns[name] == "bytea" else f"stored.{name}"
            for name in columns
        )
        query = (
            f"SELECT {', '.join(wanted)} FROM json_each(?) AS wanted "
            f"CROSS JOIN {table.name} AS stored ON stored.{key} = wanted.value"
        )
        if at_least is None:
            return self.execute(query, [json.dumps(values)])
        column, bound = at_least
        return self.execute(f"{query} AND {column} >= ?", [json.dumps(values), bound])

    def insert(self, table: Table, rows: Sequence[Row]) -> None:
        values = ", ".join("?" * len(table.columns))
        self._connection.executemany(f"INSERT OR IGNORE INTO {table.name} VALUES ({values})", rows)

    def update(self, table: Table, columns: Sequence[str], rows: Sequence[Row]) -> None:
        key, *changes = (f"{name} = ?{number}" for number, name in enumerate(columns, 1))
        statement = f"UPDATE {table.name} SET {', '.join(changes)} WHERE {key}"
        self._connection.executemany(statement, rows)

    def delete(self, table: Table, columns: Sequence[str], rows: Sequence[Row]) -> None:
        condition = " AND ".join(f"{name} = ?" for name in columns)
        self._connection.executemany(f"DELETE FROM {table.name} WHERE {condition}", rows)

    def close(self) -> None:
        self._connection.close()
