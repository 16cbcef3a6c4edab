"""The history of every object, and the one transaction that adds a batch of alerts to it."""

from __future__ import annotations

import time
from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from broker_module.alerts.batch import PUBLIC, SURVEYS, Alerts, take
from broker_module.errors import InputError
from broker_module.history import sky
from broker_module.history.database import COLUMNS, Database, Row, StoreError, StoreUnavailable
from broker_module.history.fold import fold
from broker_module.history.sqlite import SQLite
from broker_module.photometry import Curves

__all__ = ["Joined", "Store", "StoreError", "StoreUnavailable", "open_store", "without_history"]

EXPIRY_DAYS = 365
_EXPIRY_STEP = 2000  # objects in one transaction
_PLACE = COLUMNS[:7]


class Joined(NamedTuple):
    """For each alert, its light curve and every `survey:object_id` that went into it."""

    curves: Curves
    ids: list[str]  # alert i has ids[id_offsets[i]:id_offsets[i + 1]], sorted
    id_offsets: np.ndarray
    public: np.ndarray  # False for an alert that is private, or whose curve has a private point


class Store:
    """Use `open_store`. One thread at a time may use a store; many stores may share a database."""

    def __init__(self, database: Database, expiry_days: int = EXPIRY_DAYS) -> None:
        self.database = database
        self.expiry_days = expiry_days
        self._compiled = False

    def pieces(self, alerts: Alerts) -> Iterator[tuple[slice, Joined]]:
        """`join`, for consecutive slices of the batch."""
        if len(alerts.heads):
            yield slice(0, len(alerts.heads)), self.join(alerts)

    def join(self, alerts: Alerts) -> Joined:
        """Remember the alerts, and join each to what was known when it was issued."""
        heads, names = alerts.heads, _names(alerts.heads)
        fixed = ~alerts.context["solar_system"]
        if not fixed.any():
            return without_history(alerts)
        cells = sky.cells_around(heads["ra"], heads["dec"])
        if not self._compiled:  # that can take seconds, which must not be spent holding locks
            sky.match(heads, np.full(len(heads), sky.NOBODY), cells, np.empty(0, sky.OBJECT))
            without_history(take(alerts, np.arange(0)))
            self._compiled = True
        own_cells = dict(compress(zip(names, cells[:, 0].tolist()), fixed.tolist()))
        ours = sorted(own_cells)
        searched = sorted(set(cells[fixed].ravel().tolist()))
        database, today = self.database, _today()

        with database.transaction():
            database.lock(ours, [own_cells[name] for name in ours], today)
            stored = {row[0]: row for row in database.select(COLUMNS, "name", ours)}
            near = {row[0]: row for row in database.select(_PLACE, "cell", searched)}
            near.update(stored)

            # Positions in name order, so that ties fall the same way in any batch.
            everyone = sorted(near.keys() | own_cells.keys())
            index = {name: k for k, name in enumerate(everyone)}
            places = [near[name][1:7] if name in near else sky.UNSEEN for name in everyone]
            objects = np.array(places, sky.OBJECT)
            owners = np.where(fixed, [index.get(name, sky.NOBODY) for name in names], sky.NOBODY)
            members = sky.match(heads, owners, cells, objects)

            matched = [everyone[k] for k in members[members != sky.NOBODY].tolist()]
            points = {name: row[-1] for name, row in stored.items()}
            if neighbours := set(matched).difference(ours):
                points.update(database.select(("name", "points"), "name", sorted(neighbours)))
            curves, histories = fold(
                alerts, owners, members, [points.get(name, b"") for name in everyone]
            )

            moved: list[Row] = []
            unmoved: list[Row] = []
            for name, place, history in zip(everyone, objects.tolist(), histories):
                if name in own_cells:
                    old = stored.get(name)
                    same = old is not None and old[2] == place[1] and old[7] == today
                    (unmoved if same else moved).append((name, *place, today, history))
            database.write(moved, unmoved)

        # A solar-system alert has just its own name.
        members[~fixed, 0] = len(everyone) + np.flatnonzero(~fixed)
        everyone += names
        present = members != sky.NOBODY
        ids = [everyone[k] for k in members[present].tolist()]
        return Joined(
            curves, ids, np.append(0, np.cumsum(present.sum(axis=1))), heads["programme"] == PUBLIC
        )

    def expire(self, at_most: int | None = None) -> int:
        """Forget objects last written over `expiry_days` ago by the clock, and count them.

        With nothing to forget this is one index look-up, so it can be called often.
        """
        total = 0
        while at_most is None or total < at_most:
            step = _EXPIRY_STEP if at_most is None else min(_EXPIRY_STEP, at_most - total)
            with self.database.transaction():
                count = self.database.delete_written_before(_today() - self.expiry_days, step)
            total += count
            if count < step:
                break
        return total

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Store:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_store(location: str | Path | None = None, expiry_days: int = EXPIRY_DAYS) -> Store:
    """Open or create the history at a `postgresql://` URL or in a SQLite file; None: temporary."""
    text = str(location)
    if text.startswith(("postgresql://", "postgres://")):
        try:
            from broker_module.history.postgres import PostgreSQL
        except ImportError as error:
            raise InputError("a PostgreSQL history needs the `postgres` extra") from error
        return Store(PostgreSQL(text), expiry_days)
    if "://" in text or "password=" in text:
        raise InputError("the history is a file's path or a URL that starts with postgresql://")
    return Store(SQLite(None if location is None else Path(text).expanduser()), expiry_days)


def without_history(alerts: Alerts) -> Joined:
    """Each alert's own rows, under the same merge rule."""
    count = len(alerts.heads)
    members = np.full((count, 1), sky.NOBODY)
    curves, _ = fold(alerts, np.full(count, sky.NOBODY), members, [])
    return Joined(
        curves, _names(alerts.heads), np.arange(count + 1), alerts.heads["programme"] == PUBLIC
    )


def _names(heads: np.ndarray) -> list[str]:
    pairs = zip(heads["survey"].tolist(), heads["object_id"].tolist())
    return [f"{SURVEYS[survey]}:{object_id.decode()}" for survey, object_id in pairs]


def _today() -> int:
    return int(time.time() // 86400)
