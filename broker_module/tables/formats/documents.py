"""The light curves in a JSON document, wherever a service's answer keeps them."""

from __future__ import annotations

import io
import itertools
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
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
    done = Counter[str]()
    try:
        for document in _documents(file, by_line):
            parts: dict[str, list[Record]] = {}
            listed: Record = {}
            for part, points, header in _curves(document, "", {}, chosen):
                own = {HEADER + key: value for key, value in header.items() if is_key(key, chosen)}
                parts.setdefault(part, []).extend([p | own for p in points] if own else points)
                listed |= dict.fromkeys(header)
            if not parts and document:
                keys = _flat(document[0] if isinstance(document, list) else document)
                raise InputError(
                    f"no list in it has times and fluxes; its keys are {listing([*keys])}. "
                    "Name yours with --column, as in --column time=NAME"
                )
            for part, points in parts.items():
                names = dict.fromkeys(key for point in points for key in point)
                columns = {name: memory.cells([p.get(name) for p in points]) for name in names}
                places = range(done[part] + 1, done[part] + len(points) + 1)
                done[part] += len(points)
                yield Rows(pa.table(columns), {}, places, f"{part} item".lstrip(), part, listed)
    except RecursionError:
        raise InputError("its JSON is nested too deeply") from None
    except json.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {error}") from error


def _documents(file: TextIO, by_line: bool) -> Iterator[Any]:
    """The file's one document, or its lines a block at a time."""
    if not by_line:
        content = text.read_whole(file, LARGEST_DOCUMENT)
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
        if not isinstance(value, (dict, list)):
            flat[key] = value
        elif isinstance(value, list):
            flat |= _preferred(key, value)
        elif key in _WRAPPERS:
            flat |= {_WRAPPERS[key] + k: v for k, v in _flat(value).items() if k not in record}
        elif "name" in value or "default_name" in value:
            flat[key] = value.get("name") or value.get("default_name")
        elif isinstance(value.get("value"), list):
            flat |= _preferred(key, value["value"])
    return flat


def _preferred(key: str, reports: list[Any]) -> Record:
    """What a catalogue holds true, of a list of reports: the one marked so, or else the first."""
    if key == "validations" and reports:  # SkyPortal's verdicts, of which the last counts
        return {"validated": _flat(reports[-1]).get("validated")}
    first = reports[0] if reports and isinstance(reports[0], dict) else {}
    if key != "coordinate" and "object_class" not in first and "value" not in first:
        return {}
    found: Record = {}
    for report in sorted(map(_flat, reports), key=lambda report: not report.get("default")):
        if key == "coordinate" and "ra" in report:  # OTTER's, with a unit of `hour` or `deg`
            ra = f"{report['ra']}{str(report.get('ra_units', ''))[:1]}"
            found = {"ra": ra, "dec": report.get("dec")} | found
        elif "object_class" in report:
            found.setdefault("object_class", report["object_class"])
        elif "value" in report and key != "photometry":
            found.setdefault(str(report.get("distance_type", key)), report["value"])
    return found


def _curves(
    node: Any, part: str, header: Record, chosen: Sequence[str]
) -> Iterator[tuple[str, list[Record], Record]]:
    """Each list of points under `node`, with its name and the keys of the records around it."""
    if isinstance(node, list):
        records = [item for item in node if isinstance(item, dict)]
        points = list(map(_flat, records))
        names = list({name for point in points for name in point})
        times = [name for name in names if has_role([name], "time")]
        # OTTER lists single points among whole curves. A time alone may be a range.
        curves = (r for name in times for r in records if isinstance(r.get(name), list))
        if _is_measured(names, chosen) and not any(_as_points(r, chosen) for r in curves):
            refuse_packets([*records[0]])
            yield part, points, header
            return
        for item in node:
            yield from _curves(item, part, header, chosen)
    elif isinstance(node, dict):
        flat = _flat(node)
        own = {key: value for key, value in flat.items() if value not in (None, "")}
        if points := _as_points(node, chosen):
            yield part, points, header | own
            return
        refuse_packets([*node])
        if part and _is_measured([*flat], chosen):
            yield part, [flat], header  # an alert's own measurement
        for key, value in node.items():
            yield from _curves(value, key, header | own, chosen)
    elif part == "lightcurve" and isinstance(node, str) and node:  # ANTARES keeps CSV there
        for rows in text.text_rows(io.StringIO(node), chosen):
            yield part, rows.table.to_pylist(), header


def _is_measured(names: Sequence[str], chosen: Sequence[str]) -> bool:
    """Whether these are the names of photometry, and not of a summary or a spectrum."""
    roles = ("flux", "mag", "limiting_mag", "band")
    is_bright = bool(chosen) or any(has_role(names, role) for role in roles)
    return is_bright and is_photometry(names, chosen)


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
