"""Text from alerts and catalogues, made unable to mention, link or format on any service."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

MAX_CHARACTERS = 120
_ACTIVE = re.compile(
    r"""[^\w +\-.,;:/()'?%]  # all but letters, digits and a few marks
    | (?<!\d): | :(?!\d)  # a colon, but in a time: it starts a link or an emoji
    | \.(?=[^\W\d]{2})  # the dot of a host's name
    | (?<![^\W_])_ | _(?![^\W_])  # an underscore, but inside a word: it makes italics
    | (?<!\w)/  # a slash that starts a command
    """,
    re.VERBOSE,
)


def inert(text: str) -> str:
    """With a question mark for each character that a service might act on."""
    return _ACTIVE.sub("?", text[:MAX_CHARACTERS])


def inert_row(row: Mapping[str, Any]) -> dict[str, Any]:
    """The same for every text in a row. Matched ids lose their surveys, with the colon."""
    ids = [name.partition(":")[2] or name for name in row["matched_ids"]]
    return {name: _inert_value(value) for name, value in {**row, "matched_ids": ids}.items()}


def _inert_value(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_inert_value, value))
    return inert(value) if isinstance(value, str) else value
