"""Rewrite schemas/packet.avsc and the field table of docs/packets.md from the code.

Run `python schemas/generate.py` after changing a field. With `--release`, the schema is also kept
in schemas/released/ under the package's version, and tests hold later ones compatible with it.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from broker_module.packets.schema import AVRO_SCHEMA
from broker_module.version import __version__

FOLDER = Path(__file__).parent
SCHEMA, PAGE = FOLDER / "packet.avsc", FOLDER.parent / "docs" / "packets.md"
START, END = "<!-- written by schemas/generate.py -->\n", "<!-- end -->\n"


def generated() -> dict[Path, str]:
    """What each file should hold."""
    before, _, rest = PAGE.read_text(encoding="utf-8").partition(START)
    table = ["| Field | Type | Meaning |\n", "|---|---|---|\n", *_rows(AVRO_SCHEMA, "")]
    page = "".join([before, START, *table, END, rest.partition(END)[2]])
    return {SCHEMA: json.dumps(AVRO_SCHEMA, indent=2) + "\n", PAGE: page}


def _rows(record: dict[str, Any], prefix: str) -> Iterator[str]:
    companions: dict[str, list[str]] = {}  # errors and intervals share their value's row
    fields = []
    for field in record["fields"]:
        value, _, end = field["name"].rpartition("_")
        if end in ("err", "lo", "hi") and prefix != "photometry.":
            companions.setdefault(value, []).append(field["name"])
        else:
            fields.append(field)
    for field in fields:
        kind, marks = field["type"], ""
        if isinstance(kind, list):
            kind, marks = kind[1], "?"
        if isinstance(kind, dict) and kind["type"] == "array":
            kind, marks = kind["items"], "[]" + marks
        name = kind if isinstance(kind, str) else kind.get("logicalType", kind["type"])
        names = [field["name"], *companions.get(field["name"], ())]
        listed = ", ".join(f"`{prefix}{each}`" for each in names)
        yield f"| {listed} | {name}{marks} | {field['doc']} |\n"
        if name == "record":
            yield from _rows(kind, f"{prefix}{field['name']}.")


if __name__ == "__main__":
    files = generated()
    if "--release" in sys.argv:
        files[FOLDER / "released" / f"{__version__}.avsc"] = files[SCHEMA]
    for path, text in files.items():
        path.write_text(text, encoding="utf-8")
