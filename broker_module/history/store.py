"""The history of every object: opening it, and adding a batch of alerts to it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np

from broker_module.alerts import batch
from broker_module.alerts.batch import HEAD, PUBLIC, ROW, Alerts, offsets_of
from broker_module.errors import InputError
from broker_module.history import migration
from broker_module.history.curves import own_curves
from broker_module.history.database import NOTES, Database, StoreError, StoreUnavailable
from broker_module.history.expiry import Expiry, today
from broker_module.history.joining import Joined, Neighbourhood, matched_names, own_names
from broker_module.history.sqlite import SQLite
from broker_module.photometry import POINT, Curves, unknown_context

__all__ = ["Joined", "Store", "StoreError", "StoreUnavailable", "open_store", "without_history"]

EXPIRY_DAYS = 365
PIECE_POINTS = 300_000
POSTGRES_SCHEMES = ("postgresql://", "postgres://")


class Store:
    """Use `open_store`. One thread at a time may use a store; many stores may share a database."""

    def __init__(self, database: Database, expiry_days: int = EXPIRY_DAYS) -> None:
        self.database = database
        self._expiry = Expiry(database, expiry_days)

    def pieces(self, alerts: Alerts) -> Iterator[tuple[slice, Joined]]:
        """Remember the alerts, and join each to what was known when it was issued.

        Yields consecutive slices of the batch, each with its light curves, which have about
        PIECE_POINTS points at most. A slice is committed before it is yielded. After an error, it
        is safe to offer the batch again.
        """
        start = 0
        count = len(alerts.heads)
        if not count:
            return
        _load_kernels()
        with self.database.transaction(write=False):
            neighbourhood = Neighbourhood(self.database, alerts)
        while start < count:
            with self.database.transaction():
                joined = neighbourhood.join(start, PIECE_POINTS, today())
            piece = slice(start, start + len(joined.public))
            start = piece.stop
            if start == count:  # not before, or an alert that is offered again would count twice
                self._expiry.witness(alerts.heads["mjd"])
            yield piece, joined

    def join(self, alerts: Alerts) -> Joined:
        """All the `pieces` as one, for a batch whose light curves fit in memory."""
        pieces = [joined for _, joined in self.pieces(alerts)]
        if len(pieces) <= 1:
            return pieces[0] if pieces else without_history(alerts)
        points = batch.join([piece.curves.points for piece in pieces], POINT)
        n_points = np.concatenate([np.diff(piece.curves.offsets) for piece in pieces])
        n_ids = np.concatenate([np.diff(piece.id_offsets) for piece in pieces])
        return Joined(
            Curves(points, offsets_of(n_points)),
            [name for piece in pieces for name in piece.ids],
            offsets_of(n_ids),
            np.concatenate([piece.public for piece in pieces]),
        )

    def expire(self, at_most: int | None = None) -> int:
        """Forget objects that have had no alert for `expiry_days`; log them and count them.

        The clock and the alerts lately joined must both say so, and so a store that has joined
        none forgets nothing. With nothing due this is one index look-up.
        """
        return self._expiry.expire(at_most)

    def read_notes(self, prefix: str) -> dict[str, str]:
        """The notes whose names start with `prefix`. Notes are text that workers share."""
        query = f"SELECT name, value FROM {NOTES.name} WHERE substr(name, 1, length(?)) = ?"
        with self.database.transaction(write=False):
            return dict(self.database.execute(query, [prefix, prefix]))

    def write_notes(self, notes: Mapping[str, str]) -> None:
        """Add or replace notes, all or none. They never expire."""
        statement = (
            f"INSERT INTO {NOTES.name} VALUES (?, ?) "
            "ON CONFLICT (name) DO UPDATE SET value = excluded.value"
        )
        with self.database.transaction():
            for note in sorted(notes.items()):  # in one order, so that workers cannot deadlock
                self.database.execute(statement, note)

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Store:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_store(
    location: str | Path | None = None,
    expiry_days: int = EXPIRY_DAYS,
    progress: migration.Progress | None = None,
) -> Store:
    """Open a history, after creating it or upgrading its format if need be.

    One of format 1 with ZTF points is refused and left as it is: see `upkeep.upgrade`.

    Parameters
    ----------
    location
        A `postgresql://` URL, or the path of a SQLite file. None gives a temporary history.
    expiry_days
        How long `Store.expire` lets an object go without an alert.
    progress
        Called after each step of an upgrade, with the objects done and their total. It may raise
        an exception to stop: the next call goes on from there.
    """
    database = connect(location)
    try:
        migration.prepare(database, progress)
    except BaseException:
        database.close()
        raise
    return Store(database, expiry_days)


def connect(location: str | Path | None, read_only: bool = False, create: bool = True) -> Database:
    """The database at a URL or path, whatever it holds. Reading never creates a file."""
    text = str(location)
    if text.startswith(POSTGRES_SCHEMES):
        try:
            from broker_module.history.postgres import PostgreSQL
        except ImportError as error:
            raise InputError("a PostgreSQL history needs the `postgres` extra") from error
        return PostgreSQL(text, read_only)
    if "://" in text or "password=" in text or text.startswith(("postgresql:", "postgres:")):
        raise InputError("the history is a file's path or a URL that starts with postgresql://")
    path = None if location is None else Path(text).expanduser()
    if (read_only or not create) and path and not path.is_file():
        raise InputError(f"there is no history at {path}")
    return SQLite(path, read_only)


def without_history(alerts: Alerts) -> Joined:
    """Each alert's own rows, under the same rules of merging and privacy."""
    heads = alerts.heads
    ids: list[str] = []
    id_offsets = [0]
    for own, matched in zip(own_names(heads), matched_names(heads)):
        ids += sorted((own, matched)) if matched else (own,)
        id_offsets.append(len(ids))
    return Joined(own_curves(alerts), ids, np.array(id_offsets), heads["programme"] == PUBLIC)


@cache
def _load_kernels() -> None:
    """Join two neighbours in a history of their own: compiling must not happen under locks."""
    heads = np.zeros(2, HEAD)
    heads["object_id"] = [b"a", b"b"]
    heads["mjd"] = [1, 2]
    alerts = Alerts(heads, unknown_context(2), np.empty(0, ROW), np.zeros(3, np.int64))
    with closing(open_store().database) as database, database.transaction():
        Neighbourhood(database, alerts).join(0, PIECE_POINTS, None)
