import io
import json
import runpy
from pathlib import Path

import fastavro
import pytest

from broker_module.avro.writer import encode
from broker_module.packets.schema import AVRO_SCHEMA
from tests.alerts.samples import schemaless
from tests.packets.samples import simulated

FOLDER = Path(__file__).parents[2] / "schemas"
RELEASED = sorted((FOLDER / "released").glob("*.avsc"))


def fields_of(kind, prefix=""):
    """Every field at any depth by its path, as its type without inner fields, and the field."""
    if isinstance(kind, list):
        return fields_of(kind[-1], prefix)
    if isinstance(kind, str):
        return {}
    found = fields_of(kind.get("items", ""), prefix)
    for field in kind.get("fields", ()):
        found[prefix + field["name"]] = outline(field["type"]), field
        found.update(fields_of(field["type"], f"{prefix}{field['name']}."))
    return found


def outline(kind):
    if isinstance(kind, dict):
        return {key: outline(value) for key, value in kind.items() if key not in ("fields", "doc")}
    return list(map(outline, kind)) if isinstance(kind, list) else kind


def incompatibilities(old, new):
    before, after = fields_of(old), fields_of(new)
    broken = [path for path in before if path not in after or after[path][0] != before[path][0]]
    for path in after.keys() - before.keys():
        parent = path.rpartition(".")[0]
        if "default" not in after[path][1] and (not parent or parent in before):
            broken.append(path)
    return broken + ["the record's name"] * (outline(old) != outline(new))


def test_the_schema_file_and_the_table_of_fields_are_current():
    for path, text in runpy.run_path(str(FOLDER / "generate.py"))["generated"]().items():
        assert path.read_text(encoding="utf-8") == text, "run: python schemas/generate.py"


def test_every_field_says_what_it_means():
    fields = fields_of(AVRO_SCHEMA)
    assert {"peak_mjd", "band_peaks.flux", "photometry.flux"} < fields.keys()
    assert [path for path, (_, field) in fields.items() if len(field["doc"]) < 8] == []


def test_the_first_release_is_kept():
    assert RELEASED[0].name == "0.1.0.avsc"


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.stem)
def test_released_schemas_read_today_and_are_read_today(path):
    released = json.loads(path.read_text(encoding="utf-8"))
    assert incompatibilities(released, AVRO_SCHEMA) == []
    packets = simulated()[0][-20:]
    for record, peak in zip(encode(packets).records(), packets.column("peak_mjd").to_pylist()):
        old = fastavro.schemaless_reader(io.BytesIO(record), AVRO_SCHEMA, released)
        again = io.BytesIO(schemaless(released, old))
        assert fastavro.schemaless_reader(again, released, AVRO_SCHEMA)["peak_mjd"] == peak


def test_the_check_of_compatibility_sees_each_kind_of_break():
    def changed(*fields):
        return {**AVRO_SCHEMA, "fields": [*fields, *AVRO_SCHEMA["fields"][1:]]}

    first, new = AVRO_SCHEMA["fields"][0], {"name": "new", "type": ["null", "int"]}
    assert incompatibilities(AVRO_SCHEMA, changed()) == ["alert_id"]
    assert incompatibilities(AVRO_SCHEMA, changed({**first, "type": "double"})) == ["alert_id"]
    assert incompatibilities(AVRO_SCHEMA, changed(first, new)) == ["new"]
    assert incompatibilities(AVRO_SCHEMA, changed(first, {**new, "default": None})) == []
