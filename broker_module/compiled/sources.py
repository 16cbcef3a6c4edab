"""Which source files a kernel is made from, and a name that changes with them.

numba's own cache checks just the kernel's file, so a change to a callee or to a constant elsewhere
would leave the old code running. A kernel can use only what its module imports, directly or not.
"""

from __future__ import annotations

import hashlib
import re
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# An import at the top of a module. One inside a function is out of any kernel's reach.
_IMPORT = re.compile(rb"^from %b([\w.]*) import (\([^)]*\)|.*)" % _PACKAGE.name.encode(), re.M)


@cache
def digest_of(*modules: Path) -> str:
    """Sixteen hexadecimal digits that change with the modules and with all of ours they use."""
    digest = hashlib.sha256()
    sources = {source for module in modules for source in _sources_of(module)}
    for text in sorted(map(_text, sources)):
        digest.update(text)
    return digest.hexdigest()[:16]


def _sources_of(module: Path) -> set[Path]:
    if _PACKAGE not in module.parents:  # a user's file may import us in any way
        return {module, *_PACKAGE.rglob("*.py")}
    found: set[Path] = set()
    waiting = [module]
    while waiting:
        source = waiting.pop()
        if source not in found:
            found.add(source)
            waiting += _imported_by(source)
    return found


@cache
def _imported_by(module: Path) -> list[Path]:
    imported: list[Path] = []
    for dotted, names in _IMPORT.findall(_text(module)):
        path = _PACKAGE.joinpath(*dotted.decode().split("."))
        if path.is_dir():  # of a package, the names may be modules
            members = ["__init__", *re.findall(r"\w+", names.decode())]
            files = [path / f"{member}.py" for member in members]
            imported += filter(Path.is_file, files)
        else:
            imported.append(path.with_suffix(".py"))
    return imported


@cache
def _text(module: Path) -> bytes:
    return module.read_bytes()
