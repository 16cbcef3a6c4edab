"""Settings from a TOML file, then the environment, then flags; a later one wins."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from broker_module.errors import InputError
from broker_module.settings.sections import Section

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

PREFIX = "RAINBOW_"
FILE_VARIABLE = "RAINBOW_CONFIG"
URLS_VARIABLE = "RAINBOW_NOTIFY_URLS"
# Kubernetes sets such variables for every service, and ours may be called rainbow-something.
_SERVICE_LINK = re.compile(r"(?!.*__).*_(SERVICE_HOST|PORT)(_.*)?")
_PATH_KEY = re.compile(r".*_file|path|folder|dust_map|galaxies")
_HISTORY_KEYS = ("path", "url", "url_file")

Values = dict[str, Any]
AnySection = TypeVar("AnySection", bound=Section)


def read_values(file: Path | None) -> Values:
    """The file's settings with the environment's laid over them, not yet checked."""
    values = _read_file(file) if file else {}
    for name, value in sorted(os.environ.items()):
        ours = name.startswith(PREFIX) and name not in (FILE_VARIABLE, URLS_VARIABLE)
        if ours and value and not _SERVICE_LINK.fullmatch(name):
            assign(values, name.removeprefix(PREFIX).lower().split("__"), value)
    return values


def assign(values: Values, key: list[str], value: Any) -> None:
    """Set a key, given as its parts. It replaces any other way of saying the same thing."""
    *tables, name = key
    for depth, table in enumerate(tables):
        values = values.setdefault(table, {})
        if not isinstance(values, dict):
            raise InputError(f"settings: {'.'.join(key[: depth + 1])} is not a table")
    values.pop(name.removesuffix("_file"), None)
    values.pop(f"{name}_file", None)
    if tables == ["history"] and name in _HISTORY_KEYS:
        for other in _HISTORY_KEYS:
            values.pop(other, None)
    values[name] = value


def assign_flags(values: Values, table: list[str], flags: Mapping[str, Any]) -> None:
    """Set the keys of one table, but for flags that were not given."""
    for name, value in flags.items():
        if value is not None and value != ():
            assign(values, [*table, name], value)


def validated(kind: type[AnySection], values: Any, *table: str) -> AnySection:
    """The checked settings of the table with this name, or of the whole file."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        faults = []
        for fault in error.errors(include_input=False, include_url=False):
            key = ".".join(str(part) for part in (*table, *fault["loc"]) if part != "[key]")
            reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "must")
            if fault["type"] == "missing":
                reason = "must be given"
            elif fault["type"] == "model_type":
                reason = "must be a table"
            faults.append(f"{key}: {reason}" if key else reason)
        raise InputError(f"settings: {'; '.join(faults)}") from None


def _read_file(file: Path) -> Values:
    try:
        values = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read the settings file {file}: {error.strerror}") from None
    except (UnicodeError, RecursionError):
        raise InputError(f"{file} is not a TOML file in UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        hint = " (put a pattern in 'single quotes')" if "\\" in str(error) else ""
        raise InputError(f"{file} is not valid TOML: {error}{hint}") from None
    _anchor_paths(values, file.parent)
    if isinstance(filters := values.get("filters"), dict):
        for topic, spec in filters.items():
            if isinstance(spec, str):
                filters[topic] = _anchor_code(spec, file.parent)
    if isinstance(model := values.get("model"), str):
        parts = [_anchor_model_part(part.strip(), file.parent) for part in model.split("+")]
        values["model"] = "+".join(parts)
    return values


def _anchor_code(reference: str, folder: Path) -> str:
    return str(folder / Path(reference).expanduser()) if ".py:" in reference else reference


def _anchor_model_part(part: str, folder: Path) -> str:
    if part.startswith("forecast="):
        return f"forecast={folder / Path(part.removeprefix('forecast=')).expanduser()}"
    return _anchor_code(part, folder)


def _anchor_paths(table: Values, folder: Path) -> None:
    """A path in the file is relative to the file."""
    for key, value in table.items():
        if isinstance(value, dict) and key not in ("kafka", "filters"):
            _anchor_paths(value, folder)
        elif isinstance(value, str) and _PATH_KEY.fullmatch(key):
            if key == "dust_map" and value.lower() == "none":
                continue
            table[key] = str(folder / Path(value).expanduser())
