"""The state file: which sources each service has been promised, and those that it still awaits.

A source is promised and queued in one transaction, and leaves the queue only once the service has
taken its message. So a crash loses nothing, and repeats at most the message that was in hand.
"""

from __future__ import annotations

import hashlib
import secrets
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import orjson

from broker_module.errors import RainbowError
from broker_module.notify.notices import Notice
from broker_module.notify.urls import Address
from broker_module.targets.positions import within

FORMAT = 1
_APPLICATION = int.from_bytes(b"rbnt", "big")
_HASH_ROUNDS = 200_000  # so that a password in a URL cannot be guessed from the file
_MOVED_ARCSEC = 10.0  # far more than two surveys' positions of one source differ by
_TABLES = (
    "CREATE TABLE salt (value BLOB NOT NULL)",
    """CREATE TABLE services (
        id INTEGER PRIMARY KEY,
        url_hash BLOB NOT NULL UNIQUE,
        name TEXT NOT NULL,  -- such as Slack
        last_run INTEGER NOT NULL)""",
    """CREATE TABLE promised (
        service INTEGER,
        name TEXT,  -- survey:object_id
        ra REAL, dec REAL,  -- where it was matched to a promised source; null for that one itself
        PRIMARY KEY (service, name)) WITHOUT ROWID""",
    """CREATE TABLE queue (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        service INTEGER NOT NULL,
        public INTEGER NOT NULL,
        notice BLOB NOT NULL)""",
    "CREATE INDEX queue_by_service ON queue (service, id, public)",
)


class StateError(RainbowError):
    """The state file cannot be used."""


class Candidate(NamedTuple):
    """A target, as far as it takes to tell whether it is news."""

    name: str  # the id that it goes by now
    ids: Sequence[str]  # all of them
    ra: float | None
    dec: float | None


class _Place(NamedTuple):
    ra: float | None
    dec: float | None


class State:
    """For any thread. Without `private`, private sources that an earlier run queued stay queued.

    A `dry` state starts as a copy of the file, if there is one, and never writes to it.
    """

    def __init__(self, path: Path | None, private: bool = False, dry: bool = False) -> None:
        self._path = path
        self._sendable = "service = ?" if private else "service = ? AND public"
        self._lock = threading.RLock()
        with self._errors():
            if path and not dry:
                path.touch(mode=0o600)
            name = ":memory:" if dry or not path else path.resolve()
            self._database = sqlite3.connect(name, isolation_level=None, check_same_thread=False)
        try:
            if dry and path and path.exists() and path.stat().st_size:
                with self._errors(), closing(sqlite3.connect(path.resolve())) as original:
                    original.backup(self._database)
            self._prepare()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Close the file."""
        with self._lock:
            self._database.close()

    def enrol(self, services: Sequence[tuple[str, Address]]) -> list[int]:
        """A number for each service of this run, given its name and address.

        A new URL that replaces one of the same name, as when a token is renewed, goes on from
        where that one stopped.
        """
        with self._transaction() as database:
            [salt] = database.execute("SELECT value FROM salt").fetchone()
            hashes = [_hashed(address, salt) for _, address in services]
            known = database.execute("SELECT id, url_hash, name, last_run FROM services").fetchall()
            last = max((run for *_, run in known), default=0)
            numbers = {url_hash: number for number, url_hash, _, _ in known}
            gone = {n: name for n, url, name, run in known if run == last and url not in hashes}
            for (name, _), url_hash in zip(services, hashes):
                if url_hash not in numbers:
                    numbers[url_hash] = max(numbers.values(), default=0) + 1
                    if replaced := next((n for n in gone if gone[n] == name), None):
                        del gone[replaced]
                        self._inherit(numbers[url_hash], replaced)
                row = numbers[url_hash], url_hash, name, last + 1
                database.execute("INSERT OR REPLACE INTO services VALUES (?, ?, ?, ?)", row)
        return [numbers[url_hash] for url_hash in hashes]

    def latest_service(self) -> int:
        """The first service of the last run; 0 if there has been none."""
        with self._transaction() as database:
            query = "SELECT id FROM services ORDER BY last_run DESC, id"
            return (database.execute(query).fetchone() or [0])[0]

    def news(self, service: int, candidates: Sequence[Candidate]) -> set[int]:
        """The indices of those never promised under any of their ids. Others' new ids are noted.

        An id that was only matched to a promised source counts where that match was made, so that
        one misplaced alert cannot silence the source that it belongs to.
        """
        query = "SELECT ra, dec FROM promised WHERE service = ? AND name = ?"
        news = set()
        with self._transaction() as database:
            for number, candidate in enumerate(candidates):
                found = (database.execute(query, (service, n)).fetchone() for n in candidate.ids)
                places = [_Place(*place) for place in found if place]
                if not any(within(place, candidate, _MOVED_ARCSEC) for place in places):
                    news.add(number)
                elif len(places) < len(candidate.ids):
                    self._note_matches(service, candidate)
        return news

    def promise(self, service: int, sources: Sequence[tuple[Candidate, Notice]]) -> None:
        """Queue these sources for the service, never to be news again."""
        with self._transaction() as database:
            for candidate, notice in sources:
                own = service, candidate.name
                database.execute("INSERT OR REPLACE INTO promised VALUES (?, ?, NULL, NULL)", own)
                self._note_matches(service, candidate)
                database.execute(
                    "INSERT INTO queue VALUES (NULL, ?, ?, ?)",
                    (service, notice.row["public"], orjson.dumps(list(notice))),
                )

    def n_waiting(self, service: int) -> int:
        """How many sources the service has yet to take."""
        with self._transaction() as database:
            query = f"SELECT count(*) FROM queue WHERE {self._sendable}"
            return database.execute(query, (service,)).fetchone()[0]

    def waiting(self, service: int, most: int) -> dict[int, Notice]:
        """The first in its queue, by their places in it."""
        query = f"SELECT id, notice FROM queue WHERE {self._sendable} ORDER BY id LIMIT ?"
        with self._transaction() as database:
            rows = database.execute(query, (service, most)).fetchall()
        return {place: Notice(*orjson.loads(notice)) for place, notice in rows}

    def delivered(self, places: Sequence[int]) -> None:
        """Take these out of their queue."""
        with self._transaction() as database:
            database.executemany("DELETE FROM queue WHERE id = ?", zip(places))

    def put_last(self, places: Sequence[int]) -> None:
        """Move these to the end of their queue."""
        copy = "INSERT INTO queue SELECT NULL, service, public, notice FROM queue WHERE id = ?"
        with self._transaction() as database:
            database.executemany(copy, zip(places))
            database.executemany("DELETE FROM queue WHERE id = ?", zip(places))

    def _note_matches(self, service: int, candidate: Candidate) -> None:
        rows = [(service, name, candidate.ra, candidate.dec) for name in candidate.ids]
        self._database.executemany("INSERT OR IGNORE INTO promised VALUES (?, ?, ?, ?)", rows)

    def _inherit(self, heir: int, service: int) -> None:
        for statement in (
            "INSERT INTO promised SELECT ?, name, ra, dec FROM promised WHERE service = ?",
            "INSERT INTO queue SELECT NULL, ?, public, notice FROM queue WHERE service = ? "
            "ORDER BY id",
        ):
            self._database.execute(statement, (heir, service))

    def _prepare(self) -> None:
        with self._transaction() as database:
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                for statement in _TABLES:
                    database.execute(statement)
                database.execute("INSERT INTO salt VALUES (?)", (secrets.token_bytes(16),))
                database.execute(f"PRAGMA application_id = {_APPLICATION}")
                database.execute(f"PRAGMA user_version = {FORMAT}")
            if database.execute("PRAGMA application_id").fetchone() != (_APPLICATION,):
                raise StateError(f"{self._path} is another program's: choose another --state")
            if database.execute("PRAGMA user_version").fetchone() != (FORMAT,):
                raise StateError(f"{self._path} was written by a newer rainbow-broker")

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._errors(), self._database:
            self._database.execute("BEGIN")
            yield self._database

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            cause = getattr(error, "strerror", error)
            raise StateError(f"cannot use the state file {self._path}: {cause}") from None


def _hashed(address: Address, salt: bytes) -> bytes:
    url = address.url.get_secret_value().encode(errors="surrogateescape")
    return hashlib.pbkdf2_hmac("sha256", url, salt, _HASH_ROUNDS)
