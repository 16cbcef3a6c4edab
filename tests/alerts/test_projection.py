"""The compiled projection, with fastavro as its oracle."""

import io
import itertools
import json
import math
import random

import fastavro
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from broker_module.alerts.conversion import Survey, nulls, word
from broker_module.alerts.decoder import Decoder
from broker_module.alerts.plan import targets
from broker_module.avro import plan as plans
from broker_module.avro import reader
from broker_module.avro.containers import encode_long
from broker_module.avro.schema import writer_schema
from tests.alerts.samples import rubin_schema, schemaless

FIELDS = {"x": "double", "n": "long", "w": "word"}
TOY = Survey(
    name="toy",
    marks=(),
    ids=(),
    head={"id": "name", "x": "double", "now.n2": "long"},
    tables={"now": FIELDS, "before": FIELDS},
    measure=None,
    describe=None,
)


def compile_plan(schema, survey):
    root = writer_schema(json.dumps(schema).encode()).root
    return plans.compile_plan(root, targets(survey), {"before": 1})


def project(plan, survey, record, room=20_000):
    """The position after the record, its head and its rows."""
    heads, rows = nulls(survey.head_dtype, 2), nulls(survey.row_dtype, room)
    tables = [table.view(np.int64).reshape(len(table), -1) for table in (heads, rows)]
    data = np.frombuffer(record, np.uint8)
    end, free = reader.project(data, 0, len(data), plan, tables[0], 1, tables[1], 1, 10**5)
    return end, heads[1], rows[1:free]


def held(value, kind):
    """What a value that fastavro has read should be in a raw record."""
    if kind == "double":
        return math.nan if value is None else float(value)
    if kind == "word":
        return word(value or "")
    if kind == "name":
        return (value or "").encode()[:40].rstrip(b"\0")
    return int(value) if value is not None and abs(value + 0.5) <= 2**63 else 0


def assert_matches(survey, alert, head, rows):
    def at(path):
        value = alert
        for name in path.split("."):
            value = (value or {}).get(name)
        return value

    for path, kind in survey.head.items():
        np.testing.assert_equal(head[path], held(at(path), kind), path)
    for number, (table, fields) in enumerate(survey.tables.items()):
        records = at(table) or [] if number else [at(table)]
        flags = [name for name, kind in fields.items() if kind == "flag"]
        for name, kind in fields.items():
            expected = [held((record or {}).get(name), kind) for record in records]
            if kind == "flag":
                name, expected = "flagged", [any(map(record.get, flags)) for record in records]
            ours = rows[name][rows["table"] == number]
            np.testing.assert_array_equal(ours, np.array(expected, ours.dtype), f"{table}.{name}")


def test_every_shared_alert(data, fetched):
    decoder, count = Decoder(), 0
    for path in sorted({*data.glob("**/*.avro"), fetched("babamul/ZTF26aauybpk.avro")}):
        content = path.read_bytes()
        if content.startswith(b"\0"):
            schema = rubin_schema(int.from_bytes(content[1:5], "big"))
            blocks = [(1, content[5:])]
        else:
            reader = fastavro.block_reader(io.BytesIO(content))
            schema = json.loads(reader.metadata["avro.schema"])
            blocks = [(block.num_records, block.bytes_.getvalue()) for block in reader]
        writer = decoder.plan_for(decoder.schema_of(json.dumps(schema).encode()))
        parsed = fastavro.parse_schema(without_defaults(schema))
        for size, records in blocks:
            stream = io.BytesIO(records)
            for _ in range(size):
                start = stream.tell()
                alert = fastavro.schemaless_reader(stream, parsed)
                end, head, rows = project(writer.instructions, writer.survey, records[start:], 4000)
                assert start + end == stream.tell()
                assert_matches(writer.survey, alert, head, rows)
                count += 1
    assert count == 335


def without_defaults(schema):
    """Some real schemas have defaults that some versions of fastavro refuse."""
    if isinstance(schema, list):
        return [without_defaults(item) for item in schema]
    if isinstance(schema, dict):
        return {key: without_defaults(value) for key, value in schema.items() if key != "default"}
    return schema


PRIMITIVES = {
    "null": st.none(),
    "boolean": st.booleans(),
    "int": st.integers(-(2**31), 2**31 - 1),
    "long": st.integers(-(2**63), 2**63 - 1),
    "float": st.floats(width=32),
    "double": st.floats(),
    "string": st.text(max_size=50),
    "bytes": st.binary(max_size=200),
}
NUMBERS = ["boolean", "int", "long", "float", "double"]


@st.composite
def schemas_and_records(draw):
    """TOY's fields, of any fitting type and in any order, among others of every kind."""
    numbers, named = itertools.count(), []

    def record(fields):
        return {"type": "record", "name": f"t{next(numbers)}", "fields": fields}

    def maybe(schema, values):
        if isinstance(schema, list) or schema == "null" or draw(st.booleans()):
            return schema, values
        return draw(st.permutations(["null", schema])), st.none() | values

    def other(depth):
        kinds = ["primitive"] * 4 + ["enum", "fixed", "union", "again"]
        kind = draw(st.sampled_from(kinds + ["array", "map", "record"] * (depth < 3)))
        if kind == "again" and named:
            return draw(st.sampled_from(named))
        if kind == "union":
            names = draw(st.lists(st.sampled_from(list(PRIMITIVES)), min_size=1, unique=True))
            return names, st.one_of([PRIMITIVES[name] for name in names])
        if kind == "array":
            items, values = maybe(*other(depth + 1))
            return {"type": "array", "items": items}, st.lists(values, max_size=3)
        if kind == "map":
            items, values = maybe(*other(depth + 1))
            return {"type": "map", "values": items}, st.dictionaries(st.text(), values, max_size=3)
        if kind == "record":
            schema, values = mixed({}, depth + 1)
        elif kind == "enum":
            schema = {"type": "enum", "name": f"t{next(numbers)}", "symbols": ["A", "B", "C"]}
            values = st.sampled_from("ABC")
        elif kind == "fixed":
            size = draw(st.integers(1, 20))
            schema = {"type": "fixed", "name": f"t{next(numbers)}", "size": size}
            values = st.binary(min_size=size, max_size=size)
        else:
            name = draw(st.sampled_from(list(PRIMITIVES)))
            return draw(st.sampled_from([name, {"type": name}])), PRIMITIVES[name]
        named.append((schema["name"], values))
        return schema, values

    def mixed(wanted, depth):
        names = [name for name in wanted if draw(st.integers(0, 7))]
        names += [f"other{i}" for i in range(draw(st.integers(0, 4)))]
        fields, values = [], {}
        for name in draw(st.permutations(names)):
            schema, values[name] = wanted[name]() if name in wanted else other(depth)
            if schema != {"type": "null"}:
                schema, values[name] = maybe(schema, values[name])
            fields.append({"name": name, "type": schema})
        return record(fields), st.fixed_dictionaries(values)

    def number():
        name = draw(st.sampled_from(NUMBERS))
        return name, PRIMITIVES[name]

    def text():
        return "string", PRIMITIVES["string"]

    def row():
        return mixed({"x": number, "n": number, "n2": number, "w": text}, 2)

    def rows():
        schema, values = maybe(*row())
        return {"type": "array", "items": schema}, st.lists(values, max_size=4)

    schema, values = mixed({"id": text, "x": number, "now": row, "before": rows}, 0)
    return schema | {"namespace": "toy"}, draw(values)


@settings(max_examples=300)
@given(schemas_and_records())
def test_generated_schemas_and_records(case):
    schema, written = case
    record = schemaless(schema, written)
    plan = compile_plan(schema, TOY)
    end, head, rows = project(plan, TOY, record, 10)
    assert end == len(record)
    assert_matches(TOY, fastavro.schemaless_reader(io.BytesIO(record), schema), head, rows)
    for size in range(len(record)):
        assert project(plan, TOY, record[:size], 10)[0] == reader.TRUNCATED


def toy(*fields):
    fields = [{"name": name, "type": kind} for name, kind in fields]
    return {"type": "record", "name": f"r{len(fields)}", "fields": fields}


@given(
    st.lists(st.tuples(st.sampled_from(["boolean", "float", "double"]), st.booleans()), max_size=50)
)
def test_long_runs_of_optional_fields(run):
    schema = toy(*((f"f{i}", ["null", kind]) for i, (kind, _) in enumerate(run)), ("x", "double"))
    values = {
        f"f{i}": (kind == "boolean" or 1.5) if on else None for i, (kind, on) in enumerate(run)
    }
    record = schemaless(schema, values | {"x": 7.0})
    end, head, _ = project(compile_plan(schema, TOY), TOY, record, 2)
    assert (end, head["x"]) == (len(record), 7)


def test_arrays_in_several_blocks_and_with_their_sizes():
    schema = toy(("before", {"type": "array", "items": toy(("n", "long"), ("y", "null"))}))
    record = bytes([3, 4, 2, 4, 2, 6, 0])  # -2 items in 2 bytes, then 1 item, then the end
    assert len(fastavro.schemaless_reader(io.BytesIO(record), schema)["before"]) == 3
    end, _, rows = project(compile_plan(schema, TOY), TOY, record)
    assert (end, rows["n"][1:].tolist()) == (len(record), [1, 2, 3])


@pytest.mark.parametrize(
    ("items", "outcome"), [("null", 10), (toy(), 10), ("double", reader.TRUNCATED)]
)
def test_a_huge_count_is_not_counted_out(items, outcome):
    plan = compile_plan(toy(("junk", {"type": "array", "items": items})), TOY)
    assert project(plan, TOY, encode_long(2**61) + b"\0")[0] == outcome


@pytest.mark.parametrize(
    ("kind", "record"),
    [
        ("string", b"\x01"),
        ("long", b"\xff" * 11),
        (["null", "float"], b"\x04abcd"),
        (["null", "long"], b"\x01\x00"),
        (["null", "long", "string"], b"\x06\x00"),
        (["null", "long", "string"], b"\x01\x00"),
    ],
)
def test_impossible_lengths_and_branches(kind, record):
    assert project(compile_plan(toy(("junk", kind)), TOY), TOY, record)[0] == reader.CORRUPT


@pytest.mark.parametrize("seed", range(5))
def test_rows_of_many_shapes(seed):
    """More shapes than the reader keeps, some too long to keep, and each met again."""
    rng = random.Random(seed)
    letters = {"type": "enum", "name": "letters", "symbols": ["g", "r", "much_too_long"]}
    kinds = {"pad": "string", "x": "float", "list": {"type": "array", "items": "long"}}
    kinds |= {"n": "long", "skipped": "double", "w": letters if seed % 2 else "string"}
    row = toy(*((name, ["null", kind]) for name, kind in kinds.items()))

    def draw(shape):
        values = {
            "pad": rng.choice("ab") * shape.choice([0, 1, 70, 1100]),
            "x": rng.random(),
            "list": [rng.randrange(60) for _ in range(shape.randrange(3))],
            "n": shape.choice([0, 2**20, 2**60]) + rng.randrange(60),
            "skipped": rng.random(),
            "w": rng.choice(letters["symbols"]),
        }
        return {name: value for name, value in values.items() if shape.random() < 0.8}

    rows = [draw(random.Random(int(rng.expovariate(0.1)))) for _ in range(500)]
    schema = toy(("before", {"type": "array", "items": row}), ("x", "double"))
    record, plan = schemaless(schema, {"before": rows, "x": 1.0}), compile_plan(schema, TOY)
    end, head, found = project(plan, TOY, record)
    assert end == len(record)
    assert_matches(TOY, fastavro.schemaless_reader(io.BytesIO(record), schema), head, found)
    for size in rng.sample(range(len(record)), 50):
        assert project(plan, TOY, record[:size], 600)[0] == reader.TRUNCATED
