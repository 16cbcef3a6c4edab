"""Forgetting objects that have had no alert for long, when two witnesses agree on the date."""

from __future__ import annotations

import logging
import math
import statistics
import time
from collections import deque
from datetime import timedelta

import numpy as np

from broker_module.history import journal
from broker_module.history.database import OBJECTS, Database
from broker_module.schema.epochs import MJD_OF_UNIX_EPOCH, MJD_ZERO, SECONDS_A_DAY

_STEP = 2000  # objects in one transaction
_WITNESSES = 101  # alerts
_NAMES_SHOWN = 5

log = logging.getLogger(__name__)


def today() -> int:
    """The day by this machine's clock, as an MJD."""
    return int(time.time() // SECONDS_A_DAY + MJD_OF_UNIX_EPOCH)


class Expiry:
    """An object goes once its last write is old by the clock, and its last alert by the stream.

    So a wrong clock forgets nothing, nor does a misdated alert, nor the replay of an archive.
    """

    def __init__(self, database: Database, days: int) -> None:
        self._database = database
        self.days = days
        self._recent_mjds: deque[float] = deque(maxlen=_WITNESSES)

    def witness(self, mjds: np.ndarray) -> None:
        """Note the dates of alerts that have just come."""
        self._recent_mjds.extend(mjds[-_WITNESSES:].tolist())

    def expire(self, at_most: int | None) -> int:
        """Forget what is due, log it and count it."""
        if len(self._recent_mjds) < 2:
            return 0
        written_before = today() - self.days
        alerted_before = int(statistics.median_low(self._recent_mjds)) - self.days
        total = 0
        while at_most is None or total < at_most:
            step = _STEP if at_most is None else min(_STEP, at_most - total)
            forgotten = self._forget(written_before, alerted_before, step)
            if not forgotten:
                break
            total += len(forgotten)
            names = [each.name for each in forgotten if each.is_public()]
            shown = names[:_NAMES_SHOWN]
            if len(forgotten) > len(shown):
                shown.append("...")
            log.info(
                "expiry forgot %s objects with no alert since %s: %s",
                f"{len(forgotten):,}",
                (MJD_ZERO + timedelta(alerted_before)).date(),
                ", ".join(shown),
            )
            log.debug("expiry forgot %s", ", ".join(names))
        return total

    def _forget(
        self, written_before: int, alerted_before: int, at_most: int
    ) -> list[journal.Journal]:
        database = self._database
        query = f"SELECT name FROM {OBJECTS.name} WHERE written < ? AND alerted < ? LIMIT ?"
        with database.transaction(write=False):
            found = database.execute(query, [written_before, alerted_before, at_most])
        if not found:
            return []
        names = sorted(name for (name,) in found)
        with database.transaction():
            # Since the query, another worker may have written to some, or forgotten them.
            database.lock(names)
            rows = database.select(OBJECTS, ("name", "written", "alerted", "cells"), "name", names)
            due = {
                name: cells
                for name, written, alerted, cells in rows
                if written < written_before and alerted < alerted_before
            }
            # The lock may have made empty rows, which have no cells.
            stored = journal.read(database, sorted(name for name in due if due[name]), math.inf)
            journal.delete(database, due)
        return stored
