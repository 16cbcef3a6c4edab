"""Each catalogue's index, kept in the user's cache folder until the catalogue changes."""

from __future__ import annotations

import fcntl
import hashlib
import logging
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from broker_module.compiled.cache import UNUSED_SECONDS, cache_folder
from broker_module.compiled.sources import digest_of
from broker_module.errors import InputError, RainbowError
from broker_module.galaxies import Progress, indexing
from broker_module.galaxies.index import DamagedIndexError, Index

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2

_opened: dict[str, tuple[str, Index]] = {}  # by catalogue, with the version that it is of


def index_of(catalogue: Path, progress: Progress) -> Index:
    """Of several processes that want a new index, one makes it and the others wait."""
    if not catalogue.is_file():
        raise InputError(f"no such file of galaxies: {catalogue}")
    state = catalogue.stat()
    name = _digest(catalogue.resolve())
    version = _digest(state.st_size, state.st_mtime_ns, digest_of(Path(indexing.__file__)))
    if name not in _opened or _opened[name][0] != version:
        path = cache_folder() / "galaxies" / f"{name}-{version}.index"
        _opened[name] = version, _stored(path) or _made(catalogue, path, name, progress)
    return _opened[name][1]


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _stored(path: Path) -> Index | None:
    try:
        index = Index(path)
    except (OSError, DamagedIndexError):
        return None
    with suppress(OSError):  # the folder may be read-only
        os.utime(path)  # which says that it is still in use
    return index


def _made(catalogue: Path, path: Path, name: str, progress: Progress) -> Index:
    folder = path.parent
    partial = folder / f"{name}.partial"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "lock").open("a") as lock:
            _await_turn(lock, progress)
            if index := _stored(path):
                return index
            log.info("indexing the galaxies in %s, which only the first use has to do", catalogue)
            _remove_old(folder, name)
            try:
                indexing.write_index(catalogue, partial, progress)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
            return Index(path)
    except OSError as error:
        raise RainbowError(
            f"cannot keep the index of {catalogue} in {folder}: {error.strerror}. "
            "Set NUMBA_CACHE_DIR to a folder with room"
        ) from error


def _await_turn(lock: IO[str], progress: Progress) -> None:
    while True:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            progress(0)
            time.sleep(_POLL_SECONDS)
        else:
            return


def _remove_old(folder: Path, name: str) -> None:
    """This catalogue's earlier indexes, those that lie unused, and what a killed process left."""
    long_ago = time.time() - UNUSED_SECONDS
    unused = [path for path in folder.glob("*.index") if path.stat().st_mtime < long_ago]
    for path in {*unused, *folder.glob(f"{name}-*.index"), *folder.glob("*.partial")}:
        path.unlink()
