"""Users' own Python objects, named in a setting or on the command line."""

from __future__ import annotations

import pkgutil
import runpy
import sys
from pathlib import Path
from typing import Any

from broker_module.errors import InputError


def load_object(reference: str, role: str) -> Any:
    """The object `module:name` or `file.py:name`. Errors call it by its `role`.

    Imports are also looked for, last of all, beside the file or in the working folder.
    """
    source, _, name = reference.rpartition(":")
    file = Path(source).expanduser() if source.endswith(".py") else None
    folder = str(file.resolve().parent if file else Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        if file is None:
            return pkgutil.resolve_name(reference)
        names = runpy.run_path(str(file))
    except (Exception, SystemExit) as error:  # their code can raise anything
        reason = f"{type(error).__name__}: {error}"
        raise InputError(f"cannot load the {role} {reference}: {reason}") from error
    if name not in names:
        raise InputError(f"cannot load the {role} {reference}: the file defines no {name}")
    return names[name]
