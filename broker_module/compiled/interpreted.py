"""Kernels as plain Python, under NUMBA_DISABLE_JIT=1, so that a debugger can step through them.

Kernels write `night.flux` for a record's field and rely on NaN and infinity in place of errors.
numba gives them both, and this module does the same.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import wraps
from typing import Any, Callable

import numpy as np


class _Records(np.ndarray):
    """An array of records whose fields are attributes."""

    def __getitem__(self, index: Any) -> Any:
        return _as_kernels_see(super().__getitem__(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(index, value._fields if isinstance(value, _Record) else value)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))


class _Record:
    """numpy's own record type hides fields named `flags`, `size` or `mean` behind its methods."""

    def __init__(self, fields: np.void) -> None:
        vars(self)["_fields"] = fields

    def __getattr__(self, name: str) -> Any:
        return _as_kernels_see(self._fields[name])

    def __setattr__(self, name: str, value: Any) -> None:
        self._fields[name] = value

    __getitem__ = __getattr__
    __setitem__ = __setattr__

    def __repr__(self) -> str:
        return repr(self._fields)


def _as_kernels_see(value: Any) -> Any:
    if isinstance(value, np.void):
        return _Record(value)
    if isinstance(value, np.ndarray):
        return value.view(_Records if value.dtype.names else np.ndarray)
    if isinstance(value, (np.integer, np.bool_)):
        return value.item()  # numba widens small integers, where numpy would overflow
    if isinstance(value, tuple):
        items = map(_as_kernels_see, value)
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    return value


def interpreted(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel that runs uncompiled."""

    @wraps(function)
    def run(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*_as_kernels_see(arguments))

    return run
