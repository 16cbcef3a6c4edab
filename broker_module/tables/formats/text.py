"""Delimited text, with whatever stands above its header, as blocks of rows in bounded memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from broker_module.compiled.arrow import as_numpy, lists, strings
from broker_module.errors import InputError
from broker_module.tables.formats import astro
from broker_module.tables.formats.preamble import (
    MOST_LINES_ABOVE,
    NO_DATA,
    SNANA_HEADER,
    SNANA_ROW,
    Header,
    find_header,
    header_keys,
    read_line,
    split_names,
    units_row,
)
from broker_module.tables.rows import Rows, scalar

BLOCK_CHARACTERS = 2_000_000


def text_rows(file: TextIO, chosen: Sequence[str]) -> Iterator[Rows]:
    """The rows of a table; `chosen` has the column names that the user gave, to find its header."""
    above = [read_line(file)]
    if above[0].startswith("# %ECSV"):
        while above[-1].startswith("#") and len(above) < MOST_LINES_ABOVE:
            above.append(read_line(file))
        described = astro.describe([line[2:].rstrip("\n") for line in above[2:-1]], chosen)
        if described.needs_astropy:
            yield from astro.table_rows("".join(above) + file.read(), "ascii.ecsv", chosen)
            return
        header, text = split_names(above[-1], described.separator), ""
        units, keys = described.units, described.header
    else:
        above, header, text = find_header(above[0], file, chosen)
        units, keys = units_row(above, header), header_keys(above, header, chosen)
    line = len(above) + 1
    while text := text + file.read(BLOCK_CHARACTERS):
        text += read_line(file)
        for _ in range(100 if '"' in text else 0):  # a quoted cell may go on for some lines
            if text.count('"') % 2 == 0:
                break
            text += read_line(file)
        table, kept, line = _parse(text.removesuffix("\n"), header, line)
        if len(table):
            yield Rows(table, units, kept, "line").with_header(keys)
        text = ""


def _data_lines(text: str, header: Header) -> tuple[bytes, np.ndarray]:
    """The lines that hold data, tidied for Arrow's reader, and which of all lines they are."""
    if header.separator != " " and not any(mark in text for mark in ("#", '"', header.text)):
        body = f"{text}\n".encode()
        letters = np.frombuffer(body, np.uint8)
        firsts = letters[np.r_[0, np.flatnonzero(letters == ord("\n"))[:-1] + 1]]
        if firsts.tobytes().isalnum():  # so none is blank or a rule, as in most large files
            return body, np.ones(len(firsts), bool)

    lines = pc.split_pattern(strings([text]), "\n").flatten()
    if header.names[0] == SNANA_HEADER:  # notes and spectra may stand among and below its rows
        if SNANA_HEADER in text:
            raise InputError("it holds several SNANA light curves: give each a file of its own")
        skipped = pc.invert(pc.starts_with(pc.ascii_ltrim_whitespace(lines), SNANA_ROW))
    else:
        skipped = pc.or_(
            pc.match_substring_regex(lines, NO_DATA), pc.equal(lines, scalar(header.text))
        )
    lines = lines.filter(pc.invert(skipped))
    if "#" in text:
        lines = pc.replace_substring_regex(lines, r'\s+#\s[^",;\t|]*$', "")
    if header.separator == " ":
        lines = pc.binary_join(
            pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines)), scalar(" ")
        )
    elif '"' in text:
        lines = pc.replace_substring(lines, header.separator + ' "', header.separator + '"')
    body = pc.binary_join(lists(np.array([0, len(lines)]), lines), scalar("\n"))[0].as_buffer()
    return body.to_pybytes() + b"\n", ~as_numpy(skipped)


def _parse(text: str, header: Header, first_line: int) -> tuple[pa.Table, np.ndarray, int]:
    """These lines' cells as text, null where empty; each row's line; and the line that follows."""
    body, has_data = _data_lines(text, header)
    numbers, next_line = np.flatnonzero(has_data) + first_line, first_line + len(has_data)
    if not len(numbers):
        return pa.table({}), numbers, next_line

    def ragged(row: pyarrow.csv.InvalidRow) -> str:
        faults.append(
            f"line {numbers[row.number - 1]} has {row.actual_columns} cells, but the header names "
            f"{row.expected_columns} columns: {row.text[:80]!r}"
        )
        return "error"

    faults: list[str] = []
    keys = [str(index) for index in range(len(header.names))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=keys, use_threads=False, block_size=len(body) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=header.separator, newlines_in_values=True, invalid_row_handler=ragged
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(keys, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid as error:
        raise InputError(faults[0] if faults else str(error)) from None
    if len(table) < len(numbers):  # some cells hold line breaks
        open_quote = np.cumsum([line.count(b'"') for line in body.split(b"\n")[:-1]]) % 2 == 1
        numbers = numbers[~np.r_[False, open_quote[:-1]]]
        if open_quote[-1] or len(numbers) != len(table):
            raise InputError(f"line {numbers[-1]}, or one above, opens a quote that never closes")
    return table.rename_columns(header.names), numbers, next_line
