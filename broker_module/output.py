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
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it is not an ordinary file")
    refuse_inputs(path, inputs)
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


def refuse_inputs(path: Path, inputs: Iterable[Path]) -> None:
    """Raise if the output `path` is one of the `inputs`, under any name."""
    if path.exists() and any(source.exists() and source.samefile(path) for source in inputs):
        raise InputError(f"{path} is an input too: choose another output")


def spreadsheet_text(text: str) -> str:
    """The text as a CSV cell that a spreadsheet will show, not run as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
