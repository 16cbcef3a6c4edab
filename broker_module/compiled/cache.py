"""A cache of compiled kernels that cannot go stale, and whose loss costs only time.

numba checks just a kernel's own file before it reuses cached code, so a change to a callee or a
constant elsewhere would leave the old code running. This cache is named after all our sources.
"""

from __future__ import annotations

import hashlib
import logging
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numba
import platformdirs
from numba.core import caching

log = logging.getLogger(__name__)

_PACKAGE = Path(__file__).parents[1]


@cache
def _digest() -> str:
    """Changes with any source file of the package."""
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


@cache
def _say(message: str) -> None:
    """Log a message the first time that it applies."""
    log.warning(message)


class _Locator(caching._SourceFileBackedLocatorMixin, caching._CacheLocator):
    """Where one function's code is kept."""

    def __init__(self, function: Any, source: str) -> None:
        self._py_file, self._lineno = source, function.__code__.co_firstlineno

    @classmethod
    def from_function(cls, function: Any, source: str) -> _Locator:
        return cls(function, source)  # numba's own would refuse a folder that can only be read

    def get_cache_path(self) -> str:
        root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("rainbow-broker")
        name = _digest() + ("-checked" if numba.config.BOUNDSCHECK else "")
        return str(Path(root, name, Path(self._py_file).parent.name))


class _Files(caching.CompileResultCacheImpl):
    _locator_classes: ClassVar = [_Locator]


class KernelCache(caching.FunctionCache):
    """What numba asks before it compiles a function, and tells afterwards."""

    _impl_class = _Files

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            if (compiled := super().load_overload(signature, context)) is not None:
                return compiled
        _say("Compiling for this machine. That takes up to half a minute, on first use only.")
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError as error:
            _say(
                f"Cannot keep compiled code in {Path(self.cache_path).parents[1]} "
                f"({error.strerror}), so every start compiles. Set NUMBA_CACHE_DIR to a folder."
            )
