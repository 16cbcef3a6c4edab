"""A block of a table's rows, and its cells read as numbers, truth values or labels."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broker_module.compiled import arrow
from broker_module.compiled.arrow import as_numpy
from broker_module.errors import InputError
from broker_module.tables.columns import HEADER, is_key
from broker_module.tables.repeats import repeats, spread

BLOCK_ROWS = 100_000  # read from a file at once

UNSTATED = -1  # in place of the meaning of an empty cell

MISSING = (
    *("", "-", "--", "---", "...", "\N{EN DASH}", "\N{EM DASH}"),
    *("na", "n/a", "#n/a", "<na>", "nan", "none", "null", "masked", "undefined"),
)
NO_CLASS = (*MISSING, "unknown")  # in a column of classes
STAND_INS = (-1, -9, -99, -999, -9999, -99999)  # for an unknown number
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_DECIMAL_POINT = r"^ *-?\d+\.\d+ *$"
_DECIMAL_COMMA = r"^ *-?((\d{4,}|0),\d+|\d+,(\d{1,2}|\d{4,})) *$"  # cannot be marking thousands
_ROUNDED_ID = r"^\d[.,]\d+[eE]\+\d\d$"  # as a spreadsheet leaves a long one
_PLUS_MINUS = r"±|\+/?-"
_CONTROL = r"[\x00-\x1f]"
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")
_NAMELESS = "^$|^nan$"
_ODD_ID = "[^ -~]|  "  # may be another id, spelled differently
_FEW_LABELS = 32  # are quicker to fetch one by one than through Arrow's functions
_TEXT_TYPES = (pa.string(), pa.large_string())
_TRUTH = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0"), False),
}


@dataclass(frozen=True)
class Rows:
    """Rows as the file has them, with the line or row number of each for messages."""

    table: pa.Table
    units: Mapping[str, str]  # by column, where the file declares them
    origins: np.ndarray | range  # of `places`; a range costs nothing if they are never needed
    place_name: str = "row"
    part: str = ""  # the list or member that holds them, in a file of several
    # Each key's one value; or a function that gives one for each row; or None, to list it only.
    header: Mapping[str, Any] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)  # the columns whose cells were asked for

    @staticmethod
    def of(table: pa.Table, units: Mapping[str, str] = {}, done: int = 0, **more: Any) -> Rows:
        """Rows that are known by their number, and follow `done` others."""
        return Rows(table, units, range(done + 1, done + len(table) + 1), **more)

    def __len__(self) -> int:
        return len(self.origins)

    @property
    def places(self) -> np.ndarray:
        origins = self.origins
        return np.arange(origins.start, origins.stop) if isinstance(origins, range) else origins

    @cached_property
    def names(self) -> list[str]:
        return self.table.column_names

    @cached_property
    def types(self) -> dict[str, pa.DataType]:
        return dict(zip(self.names, self.table.schema.types))

    def keep(self, mask: np.ndarray) -> Rows:
        if mask.all():
            return self
        table = self.table.filter(arrow.numbers(mask))
        return replace(self, table=table, origins=self.places[mask])

    def with_keys(self, chosen: Sequence[str]) -> Rows:
        """The rows with a column for each header key that we read, or that is `chosen`."""
        table = self.table
        for key, value in self.header.items():
            if value is not None and is_key(key, chosen):
                cells = value() if callable(value) else pa.repeat(scalar(str(value)), len(self))
                table = table.append_column(HEADER + key, cells)
        return replace(self, table=table) if self.header else self

    def refuse(
        self, name: str, bad: np.ndarray, problem: str, among: np.ndarray | None = None
    ) -> None:
        """Stop at the first row marked `bad`, of all or `among` some, and show its cell."""
        if bad.any():
            row = int(bad.argmax() if among is None else among[bad.argmax()])
            value = self.text(name)[row].as_py()[:40]
            if name.startswith(HEADER):
                raise InputError(f"{value!r} in the {name} {problem}")
            raise InputError(
                f"{self.place_name} {self.places[row]}: {value!r} in column {name!r} {problem}"
            )

    def text(self, name: str) -> pa.Array:
        """Cells as text without surrounding space; '' where there is nothing."""
        return _as_text(self.cells(name), name)

    def cells(self, name: str) -> pa.Array:
        self.used.add(name)
        cells = whole(self.table.column(name))
        if pa.types.is_nested(cells.type):
            raise InputError(f"column {name!r} holds lists; give a table with one row per point")
        return cells

    def labels(self, name: str) -> tuple[list[str], np.ndarray]:
        """The distinct cells as `text`, in order of appearance, and which of them each row has."""
        cells = self.cells(name)
        if not _is_searchable(cells):
            cells = _as_text(cells, name)
        try:
            written, index = _written(cells)
        except UnicodeDecodeError as error:
            raise InputError(f"column {name!r} is not UTF-8 text") from error
        labels = list(map(str.strip, map(str, written)))
        if len(distinct := dict.fromkeys(labels)) == len(labels):
            return labels, index
        places = {label: place for place, label in enumerate(distinct)}
        return list(places), np.array([places[label] for label in labels], np.int32).take(index)

    def words(self, name: str) -> tuple[list[str], np.ndarray]:
        """As `labels`, in lower case, and with 1 for 1.0."""
        labels, index = self.labels(name)
        return [label.lower().removesuffix(".0") for label in labels], index

    def has_words(self, name: str, pattern: str) -> bool:
        """Whether any cell matches. It is quick for numbers, and safe for bytes."""
        is_wordy = self.is_text(name) and self.plain_numbers(name) is None
        with suppress(InputError):
            return is_wordy and _any_like(_as_text(self.cells(name).unique(), name), pattern)
        return False

    def ids(self, name: str) -> tuple[list[str], np.ndarray]:
        """As `labels`, for a column that must tell objects apart."""
        ids, index = self.labels(name)
        kind = self.types[name]
        if not pa.types.is_floating(kind) and _are_ordinary(ids):
            return ids, index
        labels = arrow.strings(ids)
        lost = matching(labels, _ROUNDED_ID)
        if pa.types.is_floating(kind):
            exact = 2**53 if kind == pa.float64() else 2**24
            lost[index[abs(self.numbers(name)) >= exact]] = True
        self.refuse(
            name, lost[index], "is an id that has lost digits; save ids as text or integers"
        )
        self.refuse(name, matching(labels, _NAMELESS)[index], "names no object")
        self.refuse(
            name, matching(labels, _CONTROL)[index], "has a line break or a control character"
        )
        for odd in np.flatnonzero(matching(labels, _ODD_ID)):
            ids[odd] = " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFC", ids[odd])).split())
        return ids, index

    def numbers(self, name: str, prefixes: str = "", strict: bool = True) -> np.ndarray:
        """Cells as floats, NaN where missing, ignoring leading `prefixes` such as a limit's `>`.

        A cell that is no number is refused, or taken as missing if not `strict`. The array may be
        the table's own memory, which cannot be written.
        """
        if (values := self.plain_numbers(name)) is not None:
            return values
        text = pc.utf8_lower(pc.replace_substring(self.text(name), "\N{MINUS SIGN}", "-"))
        text = pc.utf8_ltrim(text, prefixes + "+ ")
        if _any_like(text, ",") and self._has_decimal_commas():
            text = pc.replace_substring(text, ",", ".")
        valid = matching(text, _NUMBER)
        missing = as_numpy(pc.is_in(text, arrow.strings(MISSING)))
        self.refuse(name, ~valid & ~missing & strict, "is not a plain number such as 59000.25")
        values = np.full(len(self), np.nan)
        values[valid] = as_numpy(text.filter(arrow.numbers(valid)).cast(pa.float64()))
        return values

    def bounds(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Cells as floats, and which of them are written as limits, as in `>20.3`."""
        if (values := self.plain_numbers(name)) is not None:
            return values, np.zeros(len(self), bool)
        return self.numbers(name, "<>="), self.like(name, "^[<>]")

    def plain_numbers(self, name: str) -> np.ndarray | None:
        """As `numbers`, if every cell is empty or a number and nothing more."""
        cells = self.cells(name)
        if cells.type != pa.float64():
            try:
                cells[:100].cast(pa.float64(), safe=False)  # a cast is slow to fail
                cells = cells.cast(pa.float64(), safe=False)
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
                return None
        return read_only(as_numpy(cells))

    def with_errors_apart(self, name: str) -> Rows:
        """Split cells such as `18.5 ± 0.1` or `18.5 (0.1)`; errors go in the column `name ±`."""
        if not self.is_text(name) or not _any_like(self.text(name), rf"{_PLUS_MINUS}|\("):
            return self
        text = pc.replace_substring_regex(self.text(name), r"\((\d*\.\d+)\)$", r"±\1")
        values = pc.replace_substring_regex(text, f" *({_PLUS_MINUS}).*", "")
        errors = pc.replace_substring_regex(
            text, f"^.*?(({_PLUS_MINUS}) *|$)", "", max_replacements=1
        )
        table = self.table.set_column(self.names.index(name), name, values)
        return replace(self, table=table.append_column(f"{name} ±", errors))

    def is_text(self, name: str) -> bool:
        kind = self.types[name]
        return not (pa.types.is_primitive(kind) or pa.types.is_nested(kind))

    def _has_decimal_commas(self) -> bool:
        own = (v for name, v in zip(self.names, self.table.columns) if not name.startswith(HEADER))
        texts = [column for column in own if pa.types.is_string(column.type)]
        commas = any(_any_like(text, _DECIMAL_COMMA) for text in texts)
        return commas and not any(_any_like(text, _DECIMAL_POINT) for text in texts)

    def like(self, name: str, pattern: str) -> np.ndarray:
        """Which cells are text that matches the pattern, whatever its case."""
        if not self.is_text(name):
            return np.zeros(len(self), bool)
        return matching(self.text(name), "(?i)" + pattern)

    def truth(self, name: str, more: Mapping[str, int] = {}) -> np.ndarray:
        """Cells as 1, 0 or UNSTATED; `more` has further spellings."""
        if self.types[name] == pa.bool_() and not self.table.column(name).null_count:
            return as_numpy(self.cells(name)).view(np.int8)
        expected = "true or false; if it means something else, give it to --skip-column"
        return self.coded(name, {**_TRUTH, **more}, expected)

    def coded(self, name: str, meanings: Mapping[str, int], expected: str) -> np.ndarray:
        """Each cell's meaning, a small number, whatever its case; UNSTATED where it is missing."""
        labels, index = self.words(name)
        unknown = [label not in meanings and label not in MISSING for label in labels]
        if any(unknown):
            self.refuse(name, np.array(unknown)[index], f"is not {expected}")
        return spread([meanings.get(label, UNSTATED) for label in labels], index).astype(np.int8)

    def equal_to(self, name: str, wanted: str) -> np.ndarray:
        """Which cells say one of the comma-separated values, whatever their case."""
        labels, index = self.words(name)
        values = {value.strip().lower().removesuffix(".0") for value in wanted.split(",")}
        return np.array([label in values for label in labels], bool)[index]


def scalar(text: str) -> pa.Scalar:
    """As `pa.scalar`, which would import pandas."""
    return arrow.strings([text])[0]


def whole(column: pa.ChunkedArray) -> pa.Array:
    if column.num_chunks == 1:
        return column.chunk(0)
    return pa.concat_arrays(column.chunks or [pa.nulls(0, column.type)])


def read_only(values: np.ndarray) -> np.ndarray:
    view = values.view()
    view.flags.writeable = False
    return view


def replaced(values: np.ndarray, wanted: np.ndarray, others: np.ndarray | float) -> np.ndarray:
    """`values`, with `others` in the `wanted` rows. They are copied only if there are such rows."""
    return np.where(wanted, others, values) if wanted.any() else values


def _is_searchable(cells: pa.Array) -> bool:
    """Whether `repeats` can read these cells, or their codes, as they are."""
    if cells.null_count:
        return False
    if pa.types.is_dictionary(cells.type):
        return _is_searchable(cells.dictionary)
    return cells.type in _TEXT_TYPES or pa.types.is_integer(cells.type)


def _written(cells: pa.Array) -> tuple[list[str | int], np.ndarray]:
    """The column's values, with few repeats or none, and each row's place among them."""
    is_coded = pa.types.is_dictionary(cells.type)
    firsts, index = repeats(cells.indices if is_coded else cells)
    if len(firsts) <= _FEW_LABELS:
        return [cells[row].as_py() for row in firsts.tolist()], index
    cells = cells.take(arrow.numbers(firsts))
    encoded = (cells.dictionary_decode() if is_coded else cells).dictionary_encode()
    if len(encoded.dictionary) < len(firsts):
        index = as_numpy(encoded.indices).take(index)
    return encoded.dictionary.to_pylist(), index


def _are_ordinary(ids: list[str]) -> bool:
    """Whether none can be empty, rounded or oddly spelled; far quicker than matching each."""
    text = "|".join(["", *ids, ""])
    marks = ("||", "|nan|", "  ", "e+", "E+")
    return text.isascii() and text.isprintable() and not any(mark in text for mark in marks)


def _as_text(cells: pa.Array, name: str) -> pa.Array:
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    try:
        text = pc.utf8_trim_whitespace(cells.cast(pa.string()))
        return text.fill_null(scalar("")) if text.null_count else text
    except pa.ArrowException as error:
        raise InputError(f"column {name!r} is neither numbers nor UTF-8 text") from error


def _any_like(text: pa.Array | pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())


def matching(text: pa.Array, pattern: str) -> np.ndarray:
    return as_numpy(pc.match_substring_regex(text, pattern))
