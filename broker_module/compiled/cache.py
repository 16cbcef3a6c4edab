"""Compiled kernels on disk. Whatever goes wrong here costs a compilation, and nothing else.

Each version of a module has a folder, with a file for each of its kernels and argument types. A
file starts with a checksum, because damaged machine code would crash the process that loads it.
"""

from __future__ import annotations

import hashlib
import inspect
import logging
import os
import pickle
import re
import secrets
import shutil
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs

from broker_module.compiled.sources import digest_of

log = logging.getLogger(__name__)

VERSIONS_KEPT = 4  # of each module, for the releases and checkouts that one user runs side by side
UNUSED_SECONDS = 30 * 24 * 3600  # a folder that no run has used for this long is removed
_FOLDER = re.compile(r"([\w.+]+-)?[0-9a-f]{16}(-checked)?")
_CHECKSUM_BYTES = 32


def cache_folder() -> Path:
    """Where we keep what takes long to make, and can be made again."""
    return Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("rainbow-broker"))


class KernelCache:
    """What numba asks before it compiles a function, and tells afterwards.

    This calls private parts of numba, so it takes any error for a reason to compile.
    """

    def __init__(self, function: Any) -> None:
        self._function = function
        self._enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
        # A closure is made from the functions that it encloses too, as a model's terms are.
        parts = [function, *filter(inspect.isfunction, self._enclosed)]
        self._module = "+".join(sorted({part.__module__ for part in parts}))
        # Read now: the files may be edited or upgraded before the function is first called.
        self._digest = digest_of(*(Path(part.__code__.co_filename) for part in parts))

    @property
    def cache_path(self) -> Path:
        return cache_folder() / f"{self._module}-{self._digest}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        """The compiled function, or None if it must be compiled."""
        try:
            context.refresh()
            stored = self._file(signature, context.codegen()).read_bytes()
            checksum = stored[:_CHECKSUM_BYTES]
            code = stored[_CHECKSUM_BYTES:]
            if checksum != _checksum(code):
                raise ValueError("the file is damaged")
            compiled = numba.core.compiler.CompileResult._rebuild(context, *pickle.loads(code))
        except Exception:
            log.debug("No usable code for %s", self._function.__qualname__, exc_info=True)
            _say("Compiling for this machine. That takes up to half a minute, on first use only.")
            return None
        with suppress(OSError):  # a folder that can only be read will do
            os.utime(self.cache_path)
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            if compiled.library.has_dynamic_globals:  # addresses that hold only in this process
                return
            code = numba.core.serialize.dumps(compiled._reduce())
            _write_whole(self._file(signature, compiled.codegen), _checksum(code) + code)
        except OSError as error:
            _say(
                f"Cannot keep compiled code in {self.cache_path.parent} ({error.strerror}), "
                "so every start compiles. Set NUMBA_CACHE_DIR to a folder."
            )
        except Exception:
            _say(f"Cannot keep the code of numba {numba.__version__}, so every start compiles.")
        else:
            with suppress(OSError):  # another process may be tidying too
                _remove_old(self.cache_path.parent, self._module)

    def _file(self, signature: Any, codegen: Any) -> Path:
        """Named after all that shapes the code, apart from the sources."""
        shaped_by = (
            self._function.__code__.co_firstlineno,
            numba.core.serialize.dumps(self._enclosed),
            signature,
            codegen.magic_tuple(),  # the processor
            sys.implementation.cache_tag,
            numba.__version__,
            bool(numba.config.BOUNDSCHECK),
        )
        return self.cache_path / f"{_checksum(repr(shaped_by).encode()).hex()[:24]}.kernel"


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def _write_whole(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{secrets.token_hex(4)}")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _remove_old(root: Path, module: str) -> None:
    """Keep the module's most recently used versions, and nothing of ours that lies unused."""
    ours = [folder for folder in root.iterdir() if _holds_kernels(folder)]
    last_used = {folder: folder.stat().st_mtime for folder in ours}
    versions = [folder for folder in ours if folder.name.startswith(f"{module}-")]
    versions.sort(key=last_used.__getitem__, reverse=True)
    unused = [folder for folder in ours if last_used[folder] < time.time() - UNUSED_SECONDS]
    for folder in {*versions[VERSIONS_KEPT:], *unused}:
        shutil.rmtree(folder, ignore_errors=True)


def _holds_kernels(folder: Path) -> bool:
    """The user may keep other things there. Releases up to 0.2.0 left numba's own `.nbi` files."""
    if not _FOLDER.fullmatch(folder.name):
        return False
    return any(folder.glob("*.kernel")) or any(folder.glob("*/*.nbi"))


@cache
def _say(message: str) -> None:
    """Log a message the first time that it applies."""
    log.warning(message)
