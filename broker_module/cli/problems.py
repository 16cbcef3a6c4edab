"""What `enrich` and `replay` say of a file, or an alert in one, that they could not read."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

from broker_module.cli.report import printable

if TYPE_CHECKING:
    from broker_module.alerts.files import Problem

_ZTF_ID = re.compile(r"ZTF[\da-z]{4,}|\d{15,}|\d{1,3}(,\d{3}){5,}")  # an object's, or an alert's


def shown(problem: Problem) -> str:
    """Its name and reason. ZTF names files by their alerts' ids, which show only if public."""
    text = printable(f"{problem.name}: {problem.reason}")
    if _ZTF_ID.search(text) and not _is_public_file(Path(problem.name)):
        return _ZTF_ID.sub("<id>", text)
    return text


def _is_public_file(path: Path) -> bool:
    from broker_module.alerts.privacy import is_surely_public
    from broker_module.avro.limits import MAX_MESSAGE_BYTES

    try:
        return path.stat().st_size <= MAX_MESSAGE_BYTES and is_surely_public(path.read_bytes())
    except OSError:  # as for a member of a tarball
        return False
