"""Which rows a service marks as failed or doubtful, and the template that each had."""

from __future__ import annotations

import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa

from broker_module.compiled.arrow import as_numpy
from broker_module.tables.columns import plain
from broker_module.tables.layouts import FAILURES
from broker_module.tables.quantities.marks import BAD_WORDS, refuse_unclear
from broker_module.tables.rows import MISSING
from broker_module.tables.sheet import Sheet


def marked_bad(
    sheet: Sheet, owners: np.ndarray, overruled: Collection[str]
) -> Iterator[tuple[str, np.ndarray]]:
    """Each column that marks rows as bad, and those rows; unless the user has `overruled` it."""
    rows = sheet.rows
    overruled = set(map(plain, overruled))
    failures = (*FAILURES, *sheet.layout.failures)
    for column, test in failures:
        if column not in overruled and (name := sheet.named(column)):
            yield name, test(rows, name)
    for key in ("photflagmskrej", "photflagsaturate"):
        if (marked := snana_flag(sheet, key)) is not None and "photflag" not in overruled:
            yield "PHOTFLAG", marked
    refuse_unclear(sheet, owners, overruled | {column for column, _ in failures})
    for role in ("ignore", "valid", "remark"):
        for name in (name for name in sheet.columns(role) if plain(name) not in overruled):
            if role == "remark":
                yield name, rows.like(name, BAD_WORDS)
            else:
                yield name, rows.truth(name) == (role == "ignore")


def snana_flag(sheet: Sheet, key: str) -> np.ndarray | None:
    """Which rows have the bits of PHOTFLAG that SNANA's header names under `key`, if it does."""
    names = sheet.named("photflag"), sheet.named(key)
    if not (names[0] and names[1]):
        return None
    flags, bits = (np.nan_to_num(sheet.rows.numbers(name or "")).astype(np.int64) for name in names)
    return (flags & bits) > 0 if (bits > 0).any() else None


def distrusted(sheet: Sheet) -> np.ndarray:
    """The rows that the survey's own quality flags put in doubt."""
    doubted = np.zeros(len(sheet), bool)
    names = [sheet.column("distrusted"), *map(sheet.named, sheet.layout.distrust)]
    for name in filter(None, names):
        doubted |= sheet.rows.truth(name) == 1
    return doubted


def templates(sheet: Sheet) -> np.ndarray:
    """A number that differs between templates; 0 where none is named."""
    if not (name := sheet.column("template")):
        return np.zeros(len(sheet), np.int32)
    cells = sheet.rows.cells(name)
    if pa.types.is_integer(cells.type) and not cells.null_count:
        with suppress(pa.ArrowInvalid):  # a longer number is taken as a name
            return as_numpy(cells.cast(pa.int32()))
    labels, index = sheet.rows.labels(name)
    numbers = [_template_number(label.removesuffix(".0")) for label in labels]
    return np.array(numbers, np.int32).take(index)


def _template_number(label: str) -> int:
    if label.lower() in MISSING or re.fullmatch(r"-?\d*\.\d{3,}", label):
        return 0  # with decimals it is the template's brightness, and no name
    is_number = re.fullmatch(r"-?[0-9]{1,10}", label) and abs(int(label)) < 2**31
    return int(label) if is_number else zlib.crc32(label.encode()) >> 1
