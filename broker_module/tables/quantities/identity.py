"""Which object a table is of, where no column says so beyond doubt."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from broker_module.errors import InputError
from broker_module.tables.columns import DESIGNATION, HEADER
from broker_module.tables.formats import object_stem
from broker_module.tables.sheet import Sheet

UNNAMED = "object"  # of a table in memory


def names_of(sources: Sequence[Any]) -> list[str]:
    """A name for each file's object: the file's own, with its folders where those repeat.

    Files such as `x_detections.csv` and `x_non_detections.csv` are of one object, `x`.
    """
    paths = [source.resolve() if isinstance(source, Path) else None for source in sources]
    files = [path for path in paths if path]
    if not files:
        return [UNNAMED] * len(sources)
    if len(set(files)) < len(files):
        raise InputError("a table is named twice")
    parts: dict[Path, list[Path]] = {}
    for path in files:
        parts.setdefault(path.parent / object_stem(path), []).append(path)
    places = {path: path for path in files}
    for whole, own in parts.items():
        if len({path.stem for path in own}) > 1:
            places.update(dict.fromkeys(own, whole.with_name(f"{whole.name}.parts")))
    names = _shortest(list(dict.fromkeys(places.values())))
    return [names[places[path]] if path else UNNAMED for path in paths]


def _shortest(paths: list[Path]) -> dict[Path, str]:
    stems = {path: Path(path.name.removesuffix(".gz")).stem for path in paths}
    if len(set(stems.values())) == len(paths):
        return stems
    root = os.path.commonpath(paths)
    same_name = len({path.name for path in paths}) == 1
    return {p: (p.parent if same_name else p).relative_to(root).as_posix() for p in paths}


def is_part(source: Any) -> bool:
    """Whether a file's name says that it is one of an object's tables, which may be empty."""
    return isinstance(source, Path) and not source.name.startswith(f"{object_stem(source)}.")


def owner_of_limits(name: str, measured: Sequence[str]) -> str:
    """The object that a table of nothing but limits, and no ids, belongs to."""
    if name in measured or not measured:
        return name
    if len(measured) > 1:
        raise InputError("it has only limits, and of which object? Give it a column of ids")
    return measured[0]


def unless_row_numbers(sheet: Sheet, name: str) -> str:
    """The column of ids, given that the best by its name is a mere `id`."""
    if len(sheet.rows.labels(name)[0]) < len(sheet):
        return name
    if keys := [key for key in sheet.columns("object_id") if key.startswith(HEADER)]:
        return keys[0]
    if len(sheet) > 3:
        raise InputError(
            f"column {name!r} differs in every row: give --column object_id= if it numbers "
            "the rows of one object, or name the objects' column there"
        )
    return name


def refuse_hidden_ids(sheet: Sheet) -> None:
    """Many objects under a heading that we do not know must not be fitted as one."""
    rows = sheet.rows
    for name, cells in zip(rows.names, rows.table.columns):
        first = cells[0].as_py() if len(rows) and not name.startswith(HEADER) else None
        first = first.decode(errors="replace") if isinstance(first, bytes) else first
        if isinstance(first, str) and DESIGNATION.match(first.strip()):
            if sheet.layout.name and len(rows.labels(name)[0]) == 1:
                continue
            raise InputError(
                f"column {name!r} seems to name objects: give --column 'object_id={name}', "
                "or --name NAME if all rows are of one object"
            )
