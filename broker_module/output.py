"""Output files that appear whole or not at all, and never in place of an input or a history."""

from __future__ import annotations

import errno
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from broker_module.errors import InputError, RainbowError

SIDE_FILES = ("-wal", "-shm", "-journal")  # what SQLite adds to a database's name
_SQLITE_MAGIC = b"SQLite format 3\0"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def replacing(path: Path, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a hidden file beside `path`, which becomes `path` if the block ends without error."""
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it is not an ordinary file")
    refuse_inputs(path, inputs)
    _refuse_history(path)
    target = path.resolve()
    partial = target.with_name(f".{secrets.token_hex(4)}.{path.name}")
    try:
        partial.touch()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    try:
        with naming_full_disk(path):
            yield partial
            _refuse_history(path)  # one may have been made meanwhile
            partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def naming_full_disk(path: Path) -> Iterator[None]:
    """Say that it was `path` that found no room, which the system's own error does not."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise RainbowError(f"cannot write {path}: {os.strerror(error.errno)}") from error


def _refuse_history(path: Path) -> None:
    name = str(path.resolve())
    for database in {Path(name.removesuffix(suffix)) for suffix in ("", *SIDE_FILES)}:
        if database.is_file():
            with database.open("rb") as file:
                if file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC:
                    raise InputError(
                        f"{path} belongs to a history or another database: choose another output"
                    )


def refuse_inputs(path: Path, inputs: Iterable[Path]) -> None:
    """Raise if the output `path` is one of the `inputs`, under any name."""
    if path.exists() and any(source.exists() and source.samefile(path) for source in inputs):
        raise InputError(f"{path} is an input too: choose another output")


def spreadsheet_text(text: str) -> str:
    """The text as a CSV cell that a spreadsheet will show, not run as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
