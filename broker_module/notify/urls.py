"""Where the services' URLs come from. They are secrets, so no error quotes one."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import SecretStr

from broker_module.errors import InputError
from broker_module.settings.loading import URLS_VARIABLE


class Address(NamedTuple):
    """A service's URL, and words by which its user can find it."""

    url: SecretStr
    place: str  # such as "line 2 of --to-file"


def addresses_of(given: Sequence[str], file: Path | None) -> list[Address]:
    """Those of `--to` and `--to-file` or, with neither, of the environment. Each comes once."""
    places = {f"--to number {number}": url for number, url in enumerate(given, 1)}
    if file:
        places.update(_read(file))
    if not places:
        urls = os.environ.get(URLS_VARIABLE, "").split()
        places = {f"URL {number} of {URLS_VARIABLE}": url for number, url in enumerate(urls, 1)}
    distinct: dict[str, Address] = {}
    for place, text in places.items():
        url = text.strip().strip("\"'")
        distinct.setdefault(url, Address(SecretStr(url), place))
    return list(distinct.values())


def _read(file: Path) -> dict[str, str]:
    """A URL on each line. Its name is not quoted either: that may be a URL in the wrong place."""
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise InputError(f"cannot read --to-file: {error.strerror}") from None
    except UnicodeError:
        raise InputError("cannot read --to-file: save it as UTF-8 text") from None
    places = {}
    for number, line in enumerate(lines, 1):
        words = line.split()
        if not words or words[0].startswith("#"):
            continue
        if len(words) > 1 and not words[1].startswith("#"):
            raise InputError(f"line {number} of --to-file must hold one URL, with %20 for a space")
        places[f"line {number} of --to-file"] = words[0]
    if not places:
        raise InputError("--to-file holds no URL")
    return places
