"""The one numba configuration, and a compilation cache that cannot go stale.

numba checks only a kernel's own file before it reuses cached code, so an upgrade that changes a
callee or a constant elsewhere would leave the old code running. Each module's cache therefore
lives in a folder named after the source of everything of ours that the module imports.
"""

from __future__ import annotations

import gc
import hashlib
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, Callable

import numba
import numba.extending
import platformdirs
from numba.core import event

# Sums may be reordered, which lets loops vectorise; NaN and infinity keep their meaning.
VECTOR_MATH = {"contract", "reassoc", "arcp", "nsz"}
OPTIONS: dict[str, Any] = {"error_model": "numpy", "nogil": True}

log = logging.getLogger(__name__)

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from broker_module\.([\w.]+) import (\w+)?", re.MULTILINE)


@cache
def _digest(path: Path) -> str:
    source = path.read_text(encoding="utf-8")
    digest = hashlib.sha256(source.encode())
    for module, name in _IMPORT.findall(source):
        stem = _PACKAGE.joinpath(*module.split("."))
        for imported in (stem.with_suffix(".py"), stem / "__init__.py", stem / f"{name}.py"):
            if imported.is_file():
                digest.update(_digest(imported).encode())
    return digest.hexdigest()[:16]


@contextmanager
def cached_with(function: Callable[..., Any]) -> Iterator[None]:
    """Point numba's cache, for decorators applied inside, at the folder of `function`'s module."""
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("rainbow-broker")
    name = _digest(Path(function.__code__.co_filename))
    config: Any = numba.config
    previous = config.CACHE_DIR
    config.CACHE_DIR = str(Path(root, name + ("-checked" if config.BOUNDSCHECK else "")))
    try:
        yield
    finally:
        config.CACHE_DIR = previous


class _Compiling(event.Listener):
    """While a kernel compiles: say once why nothing seems to happen, and pause garbage collection.

    The compiler makes so many objects that collecting would take a tenth of its time.
    """

    def __init__(self) -> None:
        self.kernels: set[Any] = set()
        self._collecting: list[bool] = []

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"] in self.kernels:
            _say_compiling()
            self._collecting.append(gc.isenabled())
            gc.disable()

    def on_end(self, ended: Any) -> None:
        if ended.data["dispatcher"] in self.kernels and self._collecting.pop():
            gc.enable()


@cache
def _say_compiling() -> None:
    log.warning("Compiling for this machine. That takes up to half a minute, on first use only.")


_COMPILING = _Compiling()
event.register("numba:compile", _COMPILING)


def kernel(function: Any = None, **options: Any) -> Any:
    """Compile a function that Python calls: cached on disk, with the GIL released."""
    if function is None:
        return partial(kernel, **options)
    with cached_with(function):
        compiled = numba.njit(cache=True, no_cfunc_wrapper=True, **OPTIONS, **options)(function)
    _COMPILING.kernels.add(compiled)
    return compiled


def step(function: Any = None, **options: Any) -> Any:
    """Compile a function that only kernels call and that allocates no array.

    It gets no Python wrapper, which halves its compile time, and no reference counting, which
    would otherwise cost more than a short loop.
    """
    if function is None:
        return partial(step, **options)
    return numba.extending.register_jitable(
        _nrt=False, no_cfunc_wrapper=True, error_model="numpy", **options
    )(function)
