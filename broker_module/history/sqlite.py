"""The history in a SQLite file, which the workers of one machine can share."""

from __future__ import annotations

import json
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from broker_module.history.database import (
    COLUMNS,
    Row,
    StoreError,
    StoreUnavailable,
    check_format,
    table_statements,
)

BUSY_SECONDS = 20.0

_SHARED = ("journal_mode = WAL", "synchronous = FULL", "wal_autocheckpoint = 16384")
_TEMPORARY = ("journal_mode = MEMORY", "synchronous = OFF")

_MOVE = f"""
    INSERT INTO rainbow_objects VALUES ({", ".join("?" * len(COLUMNS))})
    ON CONFLICT (name) DO UPDATE SET {", ".join(f"{c} = excluded.{c}" for c in COLUMNS[1:])}
"""
# SQLite rewrites the index of every column that a statement names, changed or not.
_UPDATE = """
    UPDATE rainbow_objects SET ra = ?4, dec = ?5, first_mjd = ?6, last_mjd = ?7, points = ?9
    WHERE name = ?1
"""
_EXPIRE = """
    DELETE FROM rainbow_objects
    WHERE rowid IN (SELECT rowid FROM rainbow_objects WHERE written < ? LIMIT ?)
"""


class SQLite:
    """With no path, a database that spills to the temporary folder and vanishes when closed."""

    def __init__(self, path: Path | None) -> None:
        self._where = str(path or "the temporary folder")
        with self._errors():
            self._connection = sqlite3.connect(
                path.absolute() if path else "",
                timeout=BUSY_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
        try:
            self._set_up(_SHARED if path else _TEMPORARY)
        except BaseException:
            self.close()
            raise

    def _set_up(self, pragmas: Sequence[str]) -> None:
        execute = self._connection.execute
        with self.transaction():
            tables = [name for (name,) in execute("SELECT name FROM sqlite_master")]
            if not tables:
                for statement in table_statements("TEXT", "BLOB"):
                    execute(statement)
            elif "rainbow_format" not in tables:
                raise StoreError(f"{self._where} is another program's database, not a history")
            check_format(execute("SELECT version FROM rainbow_format").fetchone()[0], self._where)
        # Workers that start together on a new file race to change its journal mode, and that is
        # the one lock for which SQLite does not wait.
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                with self._errors():
                    for pragma in (*pragmas, "cache_size = -65536"):
                        execute(f"PRAGMA {pragma}")
                return
            except StoreUnavailable:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            kind = StoreUnavailable if "is locked" in str(error) else StoreError
            raise kind(f"cannot use the history in {self._where}: {error}") from error

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._errors(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield

    def lock(self, names: Sequence[str], cells: Sequence[int], today: int) -> None:
        """The transaction already holds the whole file."""

    def select(self, columns: Sequence[str], key: str, values: Sequence[Any]) -> list[Row]:
        return self._connection.execute(
            f"SELECT {', '.join(columns)} FROM json_each(?) AS wanted "
            f"CROSS JOIN rainbow_objects ON {key} = wanted.value",
            [json.dumps(values)],
        ).fetchall()

    def write(self, moved: list[Row], unmoved: list[Row]) -> None:
        self._connection.executemany(_UPDATE, unmoved)
        self._connection.executemany(_MOVE, moved)

    def delete_written_before(self, day: int, at_most: int) -> int:
        return self._connection.execute(_EXPIRE, [day, at_most]).rowcount

    def close(self) -> None:
        self._connection.close()
