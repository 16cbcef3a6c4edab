"""Delimited text, with whatever stands above its header, as blocks of rows in bounded memory."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Sequence
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from broker_module.compiled.arrow import as_numpy, lists, strings
from broker_module.errors import InputError
from broker_module.tables.formats.astropy_tables import astropy_rows, describe
from broker_module.tables.formats.preamble import (
    ERROR_CELL,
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
_MOST_QUOTED_LINES = 100  # that one cell may go on for


def text_rows(file: TextIO, chosen: Sequence[str], of_objects: bool = False) -> Iterator[Rows]:
    """The rows of a table; the other arguments are those of `read_rows`."""
    above = [read_line(file)]
    if above[0].startswith("# %ECSV"):
        while above[-1].startswith("#") and len(above) < MOST_LINES_ABOVE:
            above.append(read_line(file))
        described = describe([line[2:].rstrip("\n") for line in above[2:-1]])
        if described.needs_astropy:
            done = 0
            for text in _blocks_of_lines("", file):
                for rows in astropy_rows("".join(above) + text, "ascii.ecsv", done):
                    done += len(rows)
                    yield rows
            return
        header = split_names(above[-1], described.separator)
        first_row = ""
        units = described.units
        keys = described.header
    else:
        above, header, first_row = find_header(above[0], file, chosen, of_objects)
        units = units_row(above, header)
        keys = header_keys(above, header, chosen)
    line = len(above) + 1
    for text in _blocks_of_lines(first_row, file):
        table, kept, line = _parse(text.removesuffix("\n"), header, line, of_objects)
        if len(table):
            yield Rows(table, units, kept, "line", header=keys)


def read_whole(file: TextIO, most: int) -> str:
    text = file.read(most)
    if file.read(1):
        raise InputError(f"over {most:,} characters: save it as CSV, JSON lines or Parquet")
    return text


def _blocks_of_lines(text: str, file: TextIO) -> Iterator[str]:
    """`text` and the rest of the file, cut between rows."""
    while text := text + file.read(BLOCK_CHARACTERS):
        text += read_line(file)
        for _ in range(_MOST_QUOTED_LINES):
            if '"' not in text or text.count('"') % 2 == 0:
                break
            text += read_line(file)
        yield text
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
    if "#" in text:
        skipped = pc.and_not(skipped, pc.match_substring_regex(lines, ERROR_CELL))
        lines = pc.replace_substring_regex(lines, r'\s+#\s[^",;\t|]*$', "")
    lines = lines.filter(pc.invert(skipped))
    if header.separator == " ":
        lines = pc.binary_join(
            pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines)), scalar(" ")
        )
    elif '"' in text:
        lines = pc.replace_substring(lines, header.separator + ' "', header.separator + '"')
    body = pc.binary_join(lists(np.array([0, len(lines)]), lines), scalar("\n"))[0].as_buffer()
    return body.to_pybytes() + b"\n", ~as_numpy(skipped)


def _parse(
    text: str, header: Header, first_line: int, of_objects: bool
) -> tuple[pa.Table, np.ndarray, int]:
    """These lines' cells as text, null where empty; each row's line; and the line that follows."""
    body, has_data = _data_lines(text, header)
    numbers = np.flatnonzero(has_data) + first_line
    next_line = first_line + len(has_data)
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
        if faults and of_objects and header.separator != " ":
            return _parse(_evened(text, header), header, first_line, of_objects=False)
        raise InputError(faults[0] if faults else str(error)) from None
    if len(table) < len(numbers):  # some cells hold line breaks
        open_quote = np.cumsum([line.count(b'"') for line in body.split(b"\n")[:-1]]) % 2 == 1
        numbers = numbers[~np.r_[False, open_quote[:-1]]]
        if open_quote[-1] or len(numbers) != len(table):
            raise InputError(f"line {numbers[-1]}, or one above, opens a quote that never closes")
    return table.rename_columns(header.names), numbers, next_line


def _evened(text: str, header: Header) -> str:
    """The same lines, with as many empty cells at the end of each as the header needs."""
    evened = io.StringIO()
    writer = csv.writer(evened, delimiter=header.separator, lineterminator="\n")
    width = len(header.names)
    lines = io.StringIO(text + "\n")
    for cells in csv.reader(lines, delimiter=header.separator, skipinitialspace=True):
        if cells and cells[0].startswith(("#", "%")) and not re.match(ERROR_CELL, f"{cells[0]},"):
            cells = []
        if not "".join(cells[width:]).strip():
            cells = cells[:width] + [""] * (width - len(cells))
        writer.writerow(cells)
    return evened.getvalue().removesuffix("\n")
