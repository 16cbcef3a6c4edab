"""One `serve` to a store: its filters and its --private decide what the store holds."""

from __future__ import annotations

import hashlib
import itertools
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import platformdirs

from broker_module.web.database import StoreError


class StoreInUseError(StoreError):
    """Another process has claimed the store."""


@contextmanager
def claimed(path: Path) -> Iterator[Path]:
    """Keep every other `serve` from this store. A process that is killed loses its claim."""
    with ExitStack() as stack:
        try:
            lock = sqlite3.connect(f"{path.resolve()}-lock", timeout=0, isolation_level=None)
            stack.enter_context(closing(lock))
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            if "is locked" in str(error):
                advice = "stop it, or give this one another --store"
                raise StoreInUseError(f"another `serve` is using {path}: {advice}") from None
            raise StoreError(f"the page's store {path} cannot be written: {error}") from None
        yield path


@contextmanager
def claimed_in_cache(stream: str) -> Iterator[Path]:
    """The first of a stream's stores in the user's cache that no other `serve` is using."""
    folder = platformdirs.user_cache_path("rainbow-broker") / "pages"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise StoreError(f"the page's store cannot be made ({error}): give --store") from None
    name = hashlib.sha256(stream.encode()).hexdigest()[:12]
    with ExitStack() as stack:
        for number in itertools.count(1):
            path = folder / (f"{name}.sqlite" if number == 1 else f"{name}-{number}.sqlite")
            try:
                stack.enter_context(claimed(path))
            except StoreInUseError:
                continue
            break
        yield path
