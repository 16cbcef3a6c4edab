"""Which rows a service marks as failed or doubtful, and the template that each had."""

from __future__ import annotations

import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa

from broker_module.compiled.arrow import as_numpy
from broker_module.tables.columns import HEADER, listing, plain
from broker_module.tables.layouts import FAILURES
from broker_module.tables.rows import whole
from broker_module.tables.sheet import Sheet

_FLAG_NAME = re.compile(r"(phot|quality|q|dq)?(flags?|mask)|qual(ity)?|bad|good|valid")


def marked_bad(sheet: Sheet, overruled: Collection[str]) -> Iterator[tuple[str, np.ndarray]]:
    """Each way in which the table marks rows, and those rows. The user may overrule a failure."""
    if sheet.column("ignore"):
        yield "marked to ignore", sheet.truth("ignore") == 1
    overruled = set(map(plain, overruled))
    for column, test in (*FAILURES, *sheet.layout.failures):
        if column not in overruled and (name := sheet.named(column)):
            yield f"marked as failed in {name!r}", test(sheet.rows, name)
    for key in ("photflagmskrej", "photflagsaturate"):
        if (marked := snana_flag(sheet, key)) is not None and "photflag" not in overruled:
            yield "marked as failed in 'PHOTFLAG'", marked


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
    if sheet.column("distrusted"):
        doubted |= sheet.truth("distrusted") == 1
    for name in filter(None, map(sheet.named, sheet.layout.distrust)):
        doubted |= sheet.rows.truth(name) == 1
    return doubted


def templates(sheet: Sheet) -> np.ndarray:
    """A number that differs between templates; 0 where none is named."""
    if not (name := sheet.column("template")):
        return np.zeros(len(sheet), np.int32)
    cells = sheet.rows.table[name]
    if pa.types.is_integer(cells.type) and not cells.null_count:
        with suppress(pa.ArrowInvalid):  # a longer number is taken as a name
            return as_numpy(whole(cells).cast(pa.int32()))
    labels, index = sheet.rows.labels(name)
    return np.array([_template_number(label.removesuffix(".0")) for label in labels], "i4")[index]


def _template_number(label: str) -> int:
    if label.lower() in ("", "nan", "null", "none") or re.fullmatch(r"-?\d*\.\d{3,}", label):
        return 0  # with decimals it is the template's brightness, and no name
    is_number = re.fullmatch(r"-?[0-9]{1,10}", label) and abs(int(label)) < 2**31
    return int(label) if is_number else zlib.crc32(label.encode()) >> 1


def unread_flags(sheet: Sheet, used: Collection[str]) -> list[str]:
    """A line for the summary, if the table has flags whose meaning we cannot know."""
    names = [name for name in sheet.rows.names if not name.startswith(HEADER)]
    flags = [name for name in names if _FLAG_NAME.fullmatch(plain(name))]
    flags = [name for name in flags if plain(name) not in map(plain, used)]
    return [f"not applied: {listing(flags)}; choose rows with --where"] if flags else []
