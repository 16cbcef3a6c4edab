"""Output files that appear whole or not at all, and never in place of an input."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from broker_module.errors import InputError


@contextmanager
def replacing(path: Path, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a hidden file beside `path`, which becomes `path` if the block ends without error."""
    if path.exists():
        if not path.is_file():
            raise InputError(f"cannot write {path}: it is not an ordinary file")
        if any(source.exists() and source.samefile(path) for source in inputs):
            raise InputError(f"{path} is an input too: choose another output")
    target = path.resolve()
    partial = target.with_name(f".{secrets.token_hex(4)}.{path.name}")
    try:
        partial.touch()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def spreadsheet_text(text: str) -> str:
    """The text as a CSV cell that a spreadsheet will show, not run as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
