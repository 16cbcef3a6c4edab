"""From a writer's Avro schema to the plan that `projection.project` follows."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from broker_module.alerts.conversion import Survey, offset_of
from broker_module.alerts.surveys import KNOWN
from broker_module.avro import reader as p
from broker_module.avro.limits import (
    MAX_SCHEMA_BYTES,
    MAX_SCHEMA_DEPTH,
    MAX_SCHEMA_TYPES,
    MIB,
    BadMessageError,
    ForeignError,
)

_WIDTHS = {"null": 0, "boolean": 1, "float": 4, "double": 8}
_VARIABLE = {"int": p.LONG, "long": p.LONG, "enum": p.LONG, "string": p.STRING, "bytes": p.STRING}
_FORMS = {"f": p.AS_FLOAT, "i": p.AS_INTEGER, "u": p.AS_TEXT, "S": p.AS_TEXT}
# The op that reads each Avro type, and the forms that it can give. Any other pairing reads as null.
_READERS = {
    "boolean": (p.BOOLEAN, {p.AS_FLOAT, p.AS_INTEGER, p.AS_TEXT}),
    "int": (p.LONG, {p.AS_FLOAT, p.AS_INTEGER, p.AS_TEXT}),
    "long": (p.LONG, {p.AS_FLOAT, p.AS_INTEGER, p.AS_TEXT}),
    "float": (p.FLOAT, {p.AS_FLOAT, p.AS_INTEGER}),
    "double": (p.DOUBLE, {p.AS_FLOAT, p.AS_INTEGER}),
    "string": (p.STRING, {p.AS_TEXT}),
    "bytes": (p.STRING, {p.AS_TEXT}),
}
_TOO_DEEP = f"the schema nests over {MAX_SCHEMA_DEPTH} levels deep, or contains itself"


@dataclass(frozen=True, eq=False)
class WriterSchema:
    """A schema under which alerts were written."""

    text: str  # JSON, complete in itself
    survey: Survey
    plan: np.ndarray  # projection.INSTRUCTION


def writer_schema(text: bytes) -> WriterSchema:
    """Parse a schema, and recognise its survey by its fields."""
    if len(text) > MAX_SCHEMA_BYTES:
        raise BadMessageError(f"the schema is over the limit of {MAX_SCHEMA_BYTES // MIB} MiB")
    try:
        schema = json.loads(text.decode())
        for survey in KNOWN.values():
            plan, found = compile_plan(schema, survey)
            if found.issuperset(survey.marks) and "fields" in schema and schema["type"] == "record":
                return WriterSchema(text.decode(), survey, plan)
    except BadMessageError:
        raise
    except RecursionError:
        raise BadMessageError(_TOO_DEEP) from None
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise BadMessageError(f"the schema is not valid Avro: {error!r:.120}") from None
    raise ForeignError


def compile_plan(schema: Any, survey: Survey) -> tuple[np.ndarray, set[str]]:
    """The plan that reads the survey's fields from records of this schema, and the paths found."""
    compiler = _Compiler(survey)
    compiler.walk(schema, "", "", 0)
    return np.array([tuple(step) for step in compiler.steps], p.INSTRUCTION), compiler.found


class _Step(NamedTuple):
    op: int
    size: int = 0
    null: int = -1
    place: int = p.NOWHERE
    cell: int = 0
    form: int = 0
    jump: int = 0


class _Compiler:
    def __init__(self, survey: Survey) -> None:
        self.steps: list[_Step] = []
        self.found: set[str] = set()
        self._named: dict[str, tuple[Any, str]] = {}
        self._types = 0
        self._sealed = 0  # steps before this one may be jumped past, so none may grow
        self._arrays = {name: table for table, name in enumerate(survey.tables) if table}
        self._wanted = {path: (p.IN_HEAD, survey.head_dtype, path) for path in survey.head}
        for table, fields in survey.tables.items():
            place, prefix = (p.IN_ROW, "[]") if table in self._arrays else (p.IN_TRIGGER, "")
            for name in fields:
                self._wanted[f"{table}{prefix}.{name}"] = place, survey.row_dtype, name

    def walk(self, schema: Any, path: str, namespace: str, depth: int) -> None:
        """Add the steps for one value. The items of an array or map at `a` are at `a[]`."""
        self._types += 1
        if self._types > MAX_SCHEMA_TYPES:
            raise BadMessageError(f"the schema has over {MAX_SCHEMA_TYPES:,} types")
        if depth > MAX_SCHEMA_DEPTH:
            raise BadMessageError(_TOO_DEEP)
        kind, schema, namespace = self._resolve(schema, namespace)
        if kind == "record":
            if len({field["name"] for field in schema["fields"]}) < len(schema["fields"]):
                raise ValueError("a field's name is repeated")
            for field in schema["fields"]:
                name = f"{path}.{field['name']}" if path else field["name"]
                self.walk(field["type"], name, namespace, depth + 1)
        elif kind == "union":
            self._union(schema, path, namespace, depth)
        elif kind in ("array", "map"):
            start = self._add(_Step(p.BLOCK, depth))
            if kind == "map":
                self._add(_Step(p.STRING))
                self.walk(schema["values"], path + "{}", namespace, depth + 1)
            else:
                if path in self._arrays:
                    self._add(_Step(p.NEW_ROW, self._arrays[path]))
                self.walk(schema["items"], path + "[]", namespace, depth + 1)
            self._add(_Step(p.NEXT, depth, jump=start))
            self._land(start)
        elif kind == "fixed":
            if type(schema["size"]) is not int or not 0 <= schema["size"] < 2**31:
                raise ValueError("bad size of a fixed type")
            self._skip(schema["size"])
        else:
            self._primitive(kind, path, null=-1)

    def _resolve(self, schema: Any, namespace: str) -> tuple[str, Any, str]:
        """The kind of a type, its definition, and the namespace inside it."""
        if isinstance(schema, list):
            return "union", schema, namespace
        kind = schema if isinstance(schema, str) else schema["type"]
        if isinstance(schema, dict) and kind in ("record", "enum", "fixed"):
            name = schema["name"]
            if "." in name:
                namespace, _, name = name.rpartition(".")
            elif schema.get("namespace") is not None:
                namespace = schema["namespace"]
            self._named[f"{namespace}.{name}"] = schema, namespace
            return kind, schema, namespace
        if isinstance(schema, dict) and kind in ("array", "map"):
            return kind, schema, namespace
        if not isinstance(kind, str):
            return self._resolve(kind, namespace)
        if kind == "null" or kind in _READERS:
            return kind, schema, namespace
        for name in (kind, f"{namespace}.{kind}", f".{kind}"):
            if name in self._named:
                schema, namespace = self._named[name]
                return schema["type"], schema, namespace
        raise ValueError(f"unknown type {kind}")

    def _union(self, branches: list[Any], path: str, namespace: str, depth: int) -> None:
        if len(branches) == 2 and "null" in branches:
            null = branches.index("null")
            other = branches[1 - null]
            if isinstance(other, str) and other in _READERS:
                self._primitive(other, path, null=2 * null)
                return
        table = self._add(_Step(p.BRANCH, len(branches))) + 1
        self.steps += [_Step(p.JUMP)] * len(branches)
        exits = []
        for i, branch in enumerate(branches):
            self._land(table + i)
            self.walk(branch, path, namespace, depth + 1)
            exits.append(self._add(_Step(p.JUMP)))
        for step in exits:
            self._land(step)

    def _primitive(self, kind: str, path: str, null: int) -> None:
        if path in self._wanted and kind in _READERS:
            place, dtype, name = self._wanted[path]
            (op, forms), form = _READERS[kind], _FORMS[dtype[name].kind]
            if form in forms:
                cell = offset_of(dtype, name) // 8
                self._add(_Step(op, dtype[name].itemsize // 8, null, place, cell, form))
                self.found.add(path)
                return
        if kind in _VARIABLE:
            self._add(_Step(_VARIABLE[kind], null=null))
        elif null < 0:
            self._skip(_WIDTHS[kind])
        elif (last := self._last(p.SKIP_OPTIONALS)) and last.null == null and last.size < 16**14:
            shift = -(-last.size.bit_length() // 4) * 4
            self.steps[-1] = last._replace(size=last.size | _WIDTHS[kind] << shift)
        else:
            self._add(_Step(p.SKIP_OPTIONALS, _WIDTHS[kind], null))

    def _skip(self, size: int) -> None:
        if last := self._last(p.SKIP):
            self.steps[-1] = last._replace(size=last.size + size)
        elif size:
            self._add(_Step(p.SKIP, size))

    def _last(self, op: int) -> _Step | None:
        """The latest step, if it is of this op and may take on more."""
        return (
            self.steps[-1] if len(self.steps) > self._sealed and self.steps[-1].op == op else None
        )

    def _add(self, step: _Step) -> int:
        self.steps.append(step)
        return len(self.steps) - 1

    def _land(self, step: int) -> None:
        """Make `step` jump to whatever is added next."""
        self._sealed = len(self.steps)
        self.steps[step] = self.steps[step]._replace(jump=self._sealed)
