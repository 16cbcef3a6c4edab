"""The page's SQLite file: its tables, and a connection to it."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from broker_module.errors import RainbowError
from broker_module.packets.reading import PacketReader
from broker_module.targets.request import CLASSES

FORMAT = 1
FORECAST = ("peak_mjd", "peak_mjd_lo", "peak_mjd_hi", *(f"p_{name}" for name in CLASSES))
_APPLICATION = int.from_bytes(b"rbpg", "big")
_TABLES = (
    "CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
    "CREATE TABLE schemas (id INTEGER PRIMARY KEY, text BLOB NOT NULL UNIQUE)",
    # A forgotten source leaves its row, with no summary, to tell the index and to be used again.
    """CREATE TABLE sources (
        id INTEGER PRIMARY KEY, revision INTEGER NOT NULL, written REAL NOT NULL,
        mjd REAL, alert_id INTEGER, summary BLOB)""",
    "CREATE INDEX sources_by_revision ON sources (revision)",
    "CREATE INDEX vacant_sources ON sources (id) WHERE summary IS NULL",
    "CREATE TABLE names (name TEXT PRIMARY KEY, source INTEGER NOT NULL) WITHOUT ROWID",
    "CREATE INDEX names_by_source ON names (source)",
    "CREATE TABLE packets (source INTEGER PRIMARY KEY, schema INTEGER, avro BLOB NOT NULL)",
    f"""CREATE TABLE forecasts (
        source INTEGER, mjd REAL, alert_id INTEGER, {", ".join(f"{n} REAL" for n in FORECAST)},
        PRIMARY KEY (source, mjd, alert_id)) WITHOUT ROWID""",
    """CREATE TABLE cutouts (
        source INTEGER PRIMARY KEY, mjd REAL, science BLOB, template BLOB, difference BLOB)""",
)


class StoreError(RainbowError):
    """The page's store cannot be opened, read or written."""


class Database:
    """One connection. A writer and readers, in any processes, never wait for one another."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._reader, self._schemas = PacketReader(), dict[int, bytes]()
        with self._errors():
            self._connection = sqlite3.connect(
                path.absolute(), timeout=60, isolation_level=None, check_same_thread=False
            )
            self.execute, self.executemany = self._connection.execute, self._connection.executemany
            try:
                self._set_up()
            except BaseException:
                self.close()
                raise

    def _set_up(self) -> None:
        with self.transaction(write=True):
            if not self.value("SELECT count(*) FROM sqlite_master"):
                marks = f"PRAGMA application_id = {_APPLICATION}", f"PRAGMA user_version = {FORMAT}"
                for statement in (*_TABLES, *marks):
                    self.execute(statement)
        if self.value("PRAGMA application_id") != _APPLICATION:
            raise StoreError(f"{self.path} is another database, not the page's store")
        if self.value("PRAGMA user_version") > FORMAT:
            raise StoreError(f"{self.path} was written by a later release of rainbow-broker")
        for pragma in ("journal_mode = WAL", "wal_autocheckpoint = 16384", "cache_size = -16000"):
            self.execute(f"PRAGMA {pragma}")

    def close(self) -> None:
        """Close the file."""
        self._connection.close()

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[None]:
        """All or nothing; a reader sees one moment throughout."""
        with self._errors(), self._connection:
            self.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield

    def value(self, query: str, *parameters: Any) -> Any:
        """The first cell of a query's answer, or None."""
        row = self.execute(query, parameters).fetchone()
        return row[0] if row else None

    def notes(self) -> dict[str, Any]:
        """What writers have noted about the store and its stream."""
        return {name: json.loads(value) for name, value in self.execute("SELECT * FROM notes")}

    def note(self, **values: Any) -> None:
        """Set some of the notes."""
        rows = [(name, json.dumps(value)) for name, value in values.items()]
        self.executemany("INSERT OR REPLACE INTO notes VALUES (?, ?)", rows)

    def packets(self, sources: Sequence[int]) -> list[dict[str, Any]]:
        """The latest packet of each source, with the fields of the release that stored it."""
        packets = []
        for source in sources:
            query = "SELECT schema, avro FROM packets WHERE source = ?"
            schema, avro = self.execute(query, (source,)).fetchone()
            if schema not in self._schemas:
                self._schemas[schema] = self.value("SELECT text FROM schemas WHERE id = ?", schema)
            packets.append(self._reader.read(self._schemas[schema], avro))  # as Fink frames them
        return packets

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StoreError(f"the page's store {self.path}: {error}") from error
