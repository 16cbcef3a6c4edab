"""A block of a table's rows, and its cells read as numbers, truth values or labels."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broker_module.errors import InputError

_MISSING = ("", "-", "--", "---", "...", "na", "n/a", "#n/a", "nan", "none", "null", "masked")
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_DECIMAL_POINT = r"^ *-?\d+\.\d+ *$"
_DECIMAL_COMMA = r"^ *-?((\d{4,}|0),\d+|\d+,(\d{1,2}|\d{4,})) *$"  # cannot be marking thousands
_ROUNDED_ID = re.compile(r"\d[.,]\d+[eE]\+\d\d$")  # as a spreadsheet leaves a long one
_CONTROL = re.compile(r"[\x00-\x1f]")
TRUTH = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False),
}


@dataclass(frozen=True)
class Rows:
    """Rows as the file has them, with the line or row number of each for messages."""

    table: pa.Table
    units: Mapping[str, str]  # by column, where the file declares them
    places: np.ndarray
    place_name: str

    def __len__(self) -> int:
        return len(self.places)

    @property
    def names(self) -> list[str]:
        return self.table.column_names

    def keep(self, mask: np.ndarray) -> Rows:
        if mask.all():
            return self
        return replace(self, table=self.table.filter(pa.array(mask)), places=self.places[mask])

    def refuse(self, name: str, bad: np.ndarray, problem: str) -> None:
        """Stop at the first row marked `bad`, if there is one, showing its cell."""
        if bad.any():
            row = int(bad.argmax())
            value = str(self.table[name][row].as_py() or "")[:40]
            raise InputError(
                f"{self.place_name} {self.places[row]}: {value!r} in column {name!r} {problem}"
            )

    def text(self, name: str) -> pa.Array:
        """Cells as text without surrounding space; '' where there is nothing."""
        column = self.table[name]
        if pa.types.is_dictionary(column.type):
            column = pa.chunked_array(
                [chunk.dictionary_decode() for chunk in column.chunks], column.type.value_type
            )
        if pa.types.is_nested(column.type):
            raise InputError(f"column {name!r} holds lists; give a table with one row per point")
        text = pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")
        return pa.concat_arrays(text.chunks or [pa.array([], pa.string())])

    def labels(self, name: str) -> tuple[list[str], np.ndarray]:
        """The distinct cells in order of appearance, and which of them each row has."""
        encoded = self.text(name).dictionary_encode()
        return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()

    def ids(self, name: str) -> tuple[list[str], np.ndarray]:
        """As `labels`, for a column that must tell objects apart."""
        labels, index = self.labels(name)
        if pa.types.is_floating(self.table[name].type):
            lost = abs(self.numbers(name)) >= 2**53
        else:
            lost = np.array([bool(_ROUNDED_ID.match(label)) for label in labels], bool)[index]
        self.refuse(name, lost, "is an id that has lost digits; save ids as text or integers")
        self.refuse(name, np.array([not label for label in labels], bool)[index], "names no object")
        marred = np.array([bool(_CONTROL.search(label)) for label in labels], bool)
        self.refuse(name, marred[index], "has a line break or a control character")
        return [unicodedata.normalize("NFC", label) for label in labels], index

    def numbers(self, name: str, prefixes: str = "") -> np.ndarray:
        """Cells as floats, NaN where missing, ignoring leading `prefixes` such as a limit's `>`."""
        try:
            values = self.table[name].cast(pa.float64(), safe=False)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            text = pc.utf8_ltrim(pc.utf8_lower(self.text(name)), prefixes + "+ ")
            text = pc.if_else(pc.is_in(text, pa.array(_MISSING)), None, text)
            if _any_like(text, ",") and self._has_decimal_commas():
                text = pc.replace_substring(text, ",", ".")
            valid = pc.match_substring_regex(text, _NUMBER).fill_null(True)
            self.refuse(name, ~as_numpy(valid), "is not a plain number such as 59000.25")
            values = text.cast(pa.float64())
        return values.fill_null(np.nan).to_numpy().copy()

    def _has_decimal_commas(self) -> bool:
        texts = [column for column in self.table.columns if pa.types.is_string(column.type)]
        commas = any(_any_like(text, _DECIMAL_COMMA) for text in texts)
        return commas and not any(_any_like(text, _DECIMAL_POINT) for text in texts)

    def starts_with(self, name: str, prefixes: str) -> np.ndarray:
        """Which cells begin with one of these characters."""
        if not pa.types.is_string(self.table[name].type):
            return np.zeros(len(self), bool)
        return as_numpy(pc.match_substring_regex(self.text(name), f"^[{prefixes}]"))

    def coded(self, name: str, meanings: Mapping[str, float], expected: str) -> np.ndarray:
        """Each cell's meaning, whatever its case; NaN where it is missing."""
        labels, index = self.labels(name)
        labels = [label.lower() for label in labels]
        known = np.array([label in meanings or label in _MISSING for label in labels], bool)
        self.refuse(name, ~known[index], f"is not {expected}")
        return np.array([meanings.get(label, np.nan) for label in labels], float)[index]

    def equal_to(self, name: str, wanted: str) -> np.ndarray:
        """Which cells say one of the comma-separated values, whatever their case."""
        labels, index = self.labels(name)
        values = {value.strip().lower() for value in wanted.split(",")}
        return np.array([label.lower() in values for label in labels], bool)[index]


def as_numpy(array: pa.Array) -> np.ndarray:
    return array.to_numpy(zero_copy_only=False)


def _any_like(text: pa.Array | pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())
