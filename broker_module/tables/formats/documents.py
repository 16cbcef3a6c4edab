"""The light curves in a JSON document, wherever a service's answer keeps them."""

from __future__ import annotations

import io
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TextIO

import pyarrow as pa

from broker_module.errors import InputError
from broker_module.tables.columns import HEADER, has_role, is_key, listing
from broker_module.tables.formats import memory, text
from broker_module.tables.formats.nested import is_photometry, refuse_packets
from broker_module.tables.rows import Rows

LARGEST_DOCUMENT = 500_000_000  # characters; JSON lines may be of any number
BLOCK_LINES = 20_000

# Records whose keys count as those of the record around them, and the prefix that they get.
_WRAPPERS = dict.fromkeys(("extra_fields", "attributes", "properties", "meta"), "")
_WRAPPERS |= dict.fromkeys(("objectData", "diaObject", "lasairData"), "") | {"TNS": "tns"}

Record = dict[str, Any]


def json_rows(file: TextIO, by_line: bool, chosen: Sequence[str]) -> Iterator[Rows]:
    done: dict[str, int] = {}
    try:
        for document in _documents(file, by_line):
            parts: dict[str, list[Record]] = {}
            for part, points in _curves(document, "", {}, chosen):
                parts.setdefault(part, []).extend(points)
            if not parts and document:
                keys = _flat(document[0] if isinstance(document, list) else document)
                raise InputError(
                    f"no list in it has times and fluxes; its keys are {listing([*keys])}. "
                    "Name yours with --column, as in --column time=NAME"
                )
            for part, points in parts.items():
                names = dict.fromkeys(key for point in points for key in point)
                columns = {name: memory.cells([p.get(name) for p in points]) for name in names}
                rows = Rows.of(pa.table(columns), done=done.get(part, 0), part=part)
                done[part] = done.get(part, 0) + len(rows)
                yield replace(rows, place_name=f"{part} item".lstrip())
    except RecursionError:
        raise InputError("its JSON is nested too deeply") from None
    except json.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {error}") from error


def _documents(file: TextIO, by_line: bool) -> Iterator[Any]:
    """The file's one document, or its lines a block at a time."""
    if not by_line:
        content = file.read(LARGEST_DOCUMENT)
        if file.read(1):
            raise InputError(f"over {LARGEST_DOCUMENT:,} characters: save it as .jsonl or Parquet")
        try:
            yield json.loads(content)
            return
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
            file = io.StringIO(content)  # JSON lines under the other name
    lines = filter(str.strip, iter(lambda: file.readline(LARGEST_DOCUMENT), ""))
    while block := [json.loads(line) for line in itertools.islice(lines, BLOCK_LINES)]:
        yield block


def _flat(record: Any) -> Record:
    """A record's single values, and those of its wrappers. TNS gives names as {"id", "name"}."""
    flat: Record = {}
    for key, value in record.items() if isinstance(record, dict) else ():
        if key in _WRAPPERS and isinstance(value, dict):
            flat |= {_WRAPPERS[key] + k: v for k, v in _flat(value).items() if k not in record}
        elif isinstance(value, dict) and "name" in value:
            flat[key] = value["name"]
        elif key == "validations" and isinstance(value, list) and value:  # SkyPortal's verdicts
            flat["validated"] = _flat(value[-1]).get("validated")
        elif not isinstance(value, (dict, list)):
            flat[key] = value
    return flat


def _curves(
    node: Any, part: str, header: Record, chosen: Sequence[str]
) -> Iterator[tuple[str, list[Record]]]:
    """Each list of points under `node`, with its name. Points get the keys of their holders."""
    if isinstance(node, list):
        points = [_flat(item) for item in node if isinstance(item, dict)]
        names = list({name for point in points for name in point})
        if is_photometry(names, chosen) and _is_measured(names, chosen):
            refuse_packets([*node[0]] if isinstance(node[0], dict) else [])
            yield part, [point | header for point in points]
            return
        for item in node:
            yield from _curves(item, part, header, chosen)
    elif isinstance(node, dict):
        flat = _flat(node)
        own = {HEADER + k: v for k, v in flat.items() if v not in (None, "") and is_key(k, chosen)}
        if points := _as_points(node, chosen):
            yield part, [point | header | own for point in points]
            return
        refuse_packets([*node])
        if part and is_photometry([*flat], chosen) and _is_measured([*flat], chosen):
            yield part, [flat | header]  # an alert's own measurement
        for key, value in node.items():
            yield from _curves(value, key, header | own, chosen)
    elif part == "lightcurve" and isinstance(node, str) and node:  # ANTARES keeps CSV there
        for rows in text.text_rows(io.StringIO(node), chosen):
            yield part, [point | header for point in rows.table.to_pylist()]


def _is_measured(names: Sequence[str], chosen: Sequence[str]) -> bool:
    """Whether these are more than the names of a summary or a spectrum, which have dates too."""
    roles = ("flux", "mag", "limiting_mag", "band")
    return bool(chosen) or any(has_role(names, role) for role in roles)


def _as_points(node: Record, chosen: Sequence[str]) -> list[Record]:
    """The points of a table that is kept by column, or in another of pandas's orientations."""
    if isinstance(node.get("columns"), list) and isinstance(node.get("data"), list):
        return [dict(zip(map(str, node["columns"]), row)) for row in node["data"] if _is_list(row)]
    if node and all(key.isdigit() for key in node):
        points = [_flat(point) for point in node.values()]
        return points if is_photometry([*points[0]], chosen) else []
    columns: dict[str, Iterable[Any]] = {key: v for key, v in node.items() if _is_list(v)}
    if not columns and all(isinstance(value, dict) for value in node.values()):
        index = dict.fromkeys(row for column in node.values() for row in column)
        if is_photometry([*node], chosen):
            return [{key: column.get(row) for key, column in node.items()} for row in index]
    if not is_photometry([*columns], chosen):
        return []
    length = max(len(node[key]) for key in columns if is_photometry([key, "flux"], chosen))
    for key in [key for key in columns if len(node[key]) != length]:
        if is_photometry([key, "mjd"], chosen):
            raise InputError(f"its lists differ in length, as in {key!r}")
        del columns[key]
    constants = _flat(node)
    return [constants | dict(zip(columns, values)) for values in zip(*columns.values())]


def _is_list(value: Any) -> bool:
    """Whether this is a list of single values."""
    return isinstance(value, list) and not any(isinstance(item, (dict, list)) for item in value)
