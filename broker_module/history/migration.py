"""Setting up a database, or bringing it to today's format.

An upgrade first sets the old table aside, which stops any worker of the old release. It then moves
objects across in small transactions. So it can be killed at any moment and goes on where it was,
and workers that start together share the work.
"""

from __future__ import annotations

import logging
import shlex
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate

from broker_module.alerts.batch import PUBLIC
from broker_module.history.database import (
    FORMAT,
    FORMAT_VERSION,
    NOTES,
    OBJECTS,
    PARTS,
    PLACES,
    Database,
    StoreBusy,
    StoreError,
)
from broker_module.history.format_1 import OLD_OBJECTS, copy_objects, has_ztf_points
from broker_module.history.programmes import UNKNOWN_PROGRAMME
from broker_module.history.sqlite import SQLite

Progress = Callable[[int, int], object]  # takes the objects upgraded so far, and their total

WAITING = OLD_OBJECTS._replace(name="rainbow_objects_to_upgrade")
STEP_OBJECTS = 2000  # in one transaction
_STEP_BYTES = 8 << 20
_LOG_SECONDS = 5.0
_CHOICE = "upgrade/ztf_programme"  # the note that keeps the owner's choice until all is done

log = logging.getLogger(__name__)


def format_of(database: Database) -> int | None:
    """The format of the history, if there is one. A later release's is refused."""
    if not database.has_table(FORMAT.name):
        return None
    [(version,)] = database.execute(f"SELECT MAX(version) FROM {FORMAT.name}")
    if version not in range(1, FORMAT_VERSION + 1):
        raise StoreError(
            f"the history in {database.where} has format {version}, and this release reads "
            f"formats 1 to {FORMAT_VERSION}"
        )
    return version


def is_current(database: Database) -> bool:
    """Whether the database holds a whole history of today's format."""
    return format_of(database) == FORMAT_VERSION and not database.has_table(WAITING.name)


def upgrade_command(database: Database) -> str:
    """The command that upgrades this history. A URL may hold a password, so it is not spelt out."""
    location = shlex.quote(database.where) if isinstance(database, SQLite) else "URL"
    return f"rainbow-broker history upgrade {location}"


def prepare(database: Database, progress: Progress | None, public: bool | None = None) -> None:
    """Return once the database holds a whole history of today's format.

    `public` says what the ZTF points of format 1 are. If nobody has said, they are not touched.
    """
    with database.transaction(write=False):
        if is_current(database):
            return
        version = format_of(database)
        if version == 1 and public is None and has_ztf_points(database, OLD_OBJECTS):
            raise _undecided(database)
    while True:
        try:
            total = _set_up(database, public)
            break
        except StoreBusy:
            if version is None:
                raise
            log.warning(
                "Waiting for another process, to upgrade the history in %s.", database.where
            )
            if progress:
                progress(0, 0)
    if total is not None:
        _upgrade(database, total, progress)


def _set_up(database: Database, public: bool | None) -> int | None:
    """Make today's tables if nobody has, and count the objects to upgrade; None if all is done."""
    with database.transaction():
        database.lock_format()
        version = format_of(database)
        if version != FORMAT_VERSION:
            _create_tables(database, version)
        if not database.has_table(WAITING.name):
            return None
        _note_choice(database, public)
        [(total,)] = database.execute(f"SELECT COUNT(*) FROM {WAITING.name}")
        return total


def _undecided(database: Database) -> StoreError:
    return StoreError(
        f"the history in {database.where} has ZTF points of format 1, which does not record "
        f"whether they are private. Run `{upgrade_command(database)}`, with --public if it was "
        "only ever fed public alerts (programid 1). Without --public, they are kept as private."
    )


def _chosen_programme(database: Database) -> int | None:
    """What the upgrade under way makes of ZTF's points, if anybody has said."""
    notes = database.select(NOTES, ["value"], "name", [_CHOICE])
    return int(notes[0][0]) if notes else None


def _note_choice(database: Database, public: bool | None) -> None:
    """Keep the owner's choice, so that whoever finishes the upgrade follows it."""
    chosen = _chosen_programme(database)
    if public is None:
        if chosen is None and has_ztf_points(database, WAITING):
            raise _undecided(database)
        return
    programme = PUBLIC if public else UNKNOWN_PROGRAMME
    if chosen not in (None, programme):
        raise StoreError(
            f"the upgrade of the history in {database.where} was begun "
            f"{'without' if public else 'with'} --public, and must be finished that way"
        )
    database.insert(NOTES, [(_CHOICE, str(programme))])


def _create_tables(database: Database, version: int | None) -> None:
    if version is None:
        database.create(FORMAT)
    else:
        database.execute(f"ALTER TABLE {OLD_OBJECTS.name} RENAME TO {WAITING.name}")
        database.execute(f"DELETE FROM {FORMAT.name}")
    database.insert(FORMAT, [(FORMAT_VERSION,)])
    for table in (OBJECTS, PARTS, PLACES, NOTES):
        database.create(table)
    database.execute(f"CREATE INDEX {OBJECTS.name}_days ON {OBJECTS.name} (written, alerted)")


def _upgrade(database: Database, total: int, progress: Progress | None) -> None:
    what = f"Upgrading the history in {database.where} to format {FORMAT_VERSION}"
    log.warning("%s: %s objects to do. It is safe to stop and start again.", what, f"{total:,}")
    done = 0
    last_name = ""
    next_log = time.monotonic() + _LOG_SECONDS
    while True:
        with suppress(StoreBusy):  # another worker is doing the same
            names = _move_objects_after(database, last_name)
            if not names:
                break
            done = done + len(names)
            last_name = names[-1]
        if progress:
            progress(done, total)
        if time.monotonic() > next_log:
            log.warning("%s: %s of %s objects done here.", what, f"{done:,}", f"{total:,}")
            next_log = time.monotonic() + _LOG_SECONDS
    log.warning("%s: finished.", what)


def _move_objects_after(database: Database, last_name: str) -> list[str]:
    """Move the next objects by name, and list them. With none left, drop the old table."""
    with database.transaction():
        database.lock_format()
        if not database.has_table(WAITING.name):
            return []
        query = f"SELECT name, length(points) FROM {WAITING.name} WHERE name > ? ORDER BY name"
        waiting = database.execute(f"{query} LIMIT {STEP_OBJECTS}", [last_name])
        if not waiting:
            database.execute(f"DROP TABLE {WAITING.name}")
            database.delete(NOTES, ("name",), [(_CHOICE,)])
            return []
        bytes_before = accumulate((size for _, size in waiting), initial=0)
        names = [name for (name, _), before in zip(waiting, bytes_before) if before < _STEP_BYTES]
        rows = database.select(WAITING, list(WAITING.columns), "name", names)
        database.delete(WAITING, ("name",), [(name,) for name in names])
        is_public = _chosen_programme(database) == PUBLIC
        copy_objects(rows, database, PUBLIC if is_public else UNKNOWN_PROGRAMME)
    return names
