"""What an operator does to a history by hand: upgrade it, or have it forget an object."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from broker_module.errors import InputError
from broker_module.history import journal, migration
from broker_module.history.database import OBJECTS, Database, StoreError
from broker_module.history.reading import names_for
from broker_module.history.store import connect


def upgrade(location: str | Path, public: bool = False) -> bool:
    """Bring a history to today's format, and say whether there was anything to do.

    Format 1 does not record ZTF's programmes. Unless `public`, its ZTF objects and points become
    private: no packet has them, and only a private read gives them.
    """
    with _existing(location) as database:
        with database.transaction(write=False):
            if migration.is_current(database):
                return False
        migration.prepare(database, None, public)
        return True


def forget(location: str | Path, object_id: str | int) -> str:
    """Delete one object with all its points, and return its `survey:object_id`.

    Workers may be running. Other ids of the same source stay.
    """
    with _existing(location) as database, database.transaction():
        if not migration.is_current(database):
            raise StoreError(
                f"the history in {database.where} has an older format: "
                f"run `{migration.upgrade_command(database)}` first"
            )
        stored = database.select(OBJECTS, ["name"], "name", names_for(object_id))
        names = sorted(name for (name,) in stored)
        if not names:
            raise InputError(f"the history in {database.where} has no object {object_id}")
        if len(names) > 1:
            raise InputError(f"several objects have that id: give {' or '.join(names)}")
        database.lock(names)
        journal.delete(database, dict(database.select(OBJECTS, ("name", "cells"), "name", names)))
    return names[0]


@contextmanager
def _existing(location: str | Path) -> Iterator[Database]:
    with closing(connect(location, create=False)) as database:
        with database.transaction(write=False):
            if migration.format_of(database) is None:
                raise InputError(f"there is no history in {database.where}")
        yield database
