"""The page's SQLite file: its tables, and a connection to it."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from broker_module.errors import RainbowError
from broker_module.packets.reading import PacketReader
from broker_module.schema.classes import PROBABILITIES

FORMAT = 2
FORECAST = ("peak_mjd", "peak_mjd_lo", "peak_mjd_hi", *PROBABILITIES)
_APPLICATION = int.from_bytes(b"rbpg", "big")
_TABLES_OF_ANY_FORMAT = (
    "CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
    "CREATE TABLE schemas (id INTEGER PRIMARY KEY, text BLOB NOT NULL UNIQUE)",
)
_TABLES = (
    """CREATE TABLE objects (
        id INTEGER PRIMARY KEY,
        revision INTEGER NOT NULL,  -- grows with each transaction
        written REAL NOT NULL,  -- when its source last had a packet, in seconds since 1970
        name TEXT UNIQUE,  -- null once it is forgotten: the row tells the index, and is used again
        source INTEGER,  -- the object with its source's latest packet, whose id the source goes by
        packet INTEGER,  -- that packet, in `packets`. Null, as the last two, in other members
        leap_mjd REAL,  -- as SurveyObject's
        sightings BLOB,  -- a SurveyObject
        identity BLOB,
        summary BLOB)""",
    "CREATE INDEX objects_by_revision ON objects (revision)",
    "CREATE INDEX objects_by_leap ON objects (leap_mjd) WHERE leap_mjd NOT NULL",
    """CREATE TABLE matches (  -- every other id that an object's packets have listed
        other TEXT, object INTEGER, PRIMARY KEY (other, object)) WITHOUT ROWID""",
    "CREATE INDEX matches_by_object ON matches (object)",
    """CREATE TABLE packets (
        id INTEGER PRIMARY KEY,
        object INTEGER NOT NULL,
        mjd REAL NOT NULL,
        digest INTEGER NOT NULL,  -- of the avro, by which one that comes again is known
        report BLOB NOT NULL,  -- its sighting and facts
        summary BLOB NOT NULL,
        schema INTEGER NOT NULL,
        avro BLOB NOT NULL)""",
    "CREATE INDEX packets_by_object ON packets (object, mjd, digest)",
    "CREATE INDEX packets_by_date ON packets (mjd, object)",
    """CREATE TABLE superseded (  -- the packets that only a list of a time before `mjd` can need
        packet INTEGER PRIMARY KEY, mjd REAL NOT NULL)""",
    "CREATE INDEX superseded_by_date ON superseded (mjd)",
    """CREATE TABLE forgotten (  -- a SurveyObject of the superseded packets that are gone
        object INTEGER PRIMARY KEY, sightings BLOB NOT NULL)""",
    """CREATE TABLE forecasts (  -- and a column for each of FORECAST
        object INTEGER, mjd REAL, alert_id INTEGER,
        PRIMARY KEY (object, mjd, alert_id)) WITHOUT ROWID""",
    """CREATE TABLE cutouts (
        object INTEGER PRIMARY KEY, mjd REAL, science BLOB, template BLOB, difference BLOB)""",
)


class StoreError(RainbowError):
    """The page's store cannot be opened, read or written."""


class Database:
    """One connection. A writer and readers, in any processes, never wait for one another."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._reader = PacketReader()
        self._schemas: dict[int, bytes] = {}
        with self._errors():
            self._connection = sqlite3.connect(
                path.absolute(), timeout=60, isolation_level=None, check_same_thread=False
            )
            self.execute = self._connection.execute
            self.executemany = self._connection.executemany
            try:
                self._set_up()
            except BaseException:
                self.close()
                raise

    def _set_up(self) -> None:
        # For a new file. Packets of a few kB would leave a sixth of larger pages empty.
        self.execute("PRAGMA page_size = 2048")
        with self.transaction(write=True):
            if not self.value("SELECT count(*) FROM sqlite_master"):
                for statement in _TABLES_OF_ANY_FORMAT:
                    self.execute(statement)
                self.execute(f"PRAGMA application_id = {_APPLICATION}")
                self.make_tables()
        if self.value("PRAGMA application_id") != _APPLICATION:
            raise StoreError(f"{self.path} is another database, not the page's store")
        if self.format > FORMAT:
            raise StoreError(f"{self.path} was written by a later release of rainbow-broker")
        for pragma in ("journal_mode = WAL", "wal_autocheckpoint = 32768", "cache_size = -4000"):
            self.execute(f"PRAGMA {pragma}")

    @property
    def format(self) -> int:
        """The format that the file has."""
        return self.value("PRAGMA user_version")

    def make_tables(self) -> None:
        """Make the tables of this format."""
        for statement in _TABLES:
            self.execute(statement)
        self.add_classes()
        self.execute(f"PRAGMA user_version = {FORMAT}")

    def add_classes(self) -> None:
        """Give past forecasts a column for each field that they lack, such as a new class's."""
        present = [name for _, name, *_ in self.execute("PRAGMA table_info(forecasts)")]
        for name in FORECAST:
            if name not in present:
                self.execute(f"ALTER TABLE forecasts ADD COLUMN {name} REAL")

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

    def packets(self, places: Sequence[int]) -> list[dict[str, Any]]:
        """The packets with these ids in `packets`."""
        query = "SELECT schema, avro FROM packets WHERE id = ?"
        return [self.decode(*self.execute(query, (place,)).fetchone()) for place in places]

    def decode(self, schema: int, avro: bytes) -> dict[str, Any]:
        """A stored packet. The fields that its release lacked are null."""
        if schema not in self._schemas:
            self._schemas[schema] = self.value("SELECT text FROM schemas WHERE id = ?", schema)
        return self._reader.read(self._schemas[schema], avro)  # as Fink frames them

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StoreError(f"the page's store {self.path}: {error}") from error


IN_LIST = "IN (SELECT value FROM json_each(?1))"


def json_of(values: Iterable[Any]) -> str:
    """Any number of values as one parameter, for IN_LIST."""
    return json.dumps(list(values))
