"""Keeping the page's two processes small. It sets the whole process, so only `serve` calls it."""

from __future__ import annotations

import ctypes
import importlib
import platform
import sys
from importlib.abc import MetaPathFinder

import pyarrow as pa

# Options of glibc's mallopt
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8
_NEEDLESS = ("pandas", "scipy.linalg")  # to pyarrow, and to numba


def use_little_memory() -> None:
    """Call it before any thread is started."""
    # Each thread and each allocator would keep the most that it ever needed for itself.
    pa.set_memory_pool(pa.system_memory_pool())
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 4 << 20)  # larger arrays go back to the system once freed
        mallopt(_M_TRIM_THRESHOLD, 32 << 20)  # the room of smaller ones is used again

    # Each looks once for a large package, which nothing here needs, and imports it if it can.
    finder = _Refusal()
    sys.meta_path.insert(0, finder)
    try:
        pa.array([0])
        importlib.import_module("numba.np.arraymath")
    finally:
        sys.meta_path.remove(finder)


class _Refusal(MetaPathFinder):
    def find_spec(self, fullname: str, path: object = None, target: object = None) -> None:
        if fullname in _NEEDLESS:
            raise ModuleNotFoundError(name=fullname)
