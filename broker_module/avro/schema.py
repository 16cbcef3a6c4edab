"""A writer's schema, checked and with its named types written out.

A value is known by its path: `a.b` is field `b` of record `a`, `a[]` an item of the array `a`, and
`a{}` a value of the map `a`. A union adds nothing to the path.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from broker_module.avro.limits import (
    MAX_SCHEMA_BYTES,
    MAX_SCHEMA_DEPTH,
    MAX_SCHEMA_TYPES,
    MIB,
    BadMessageError,
)

_PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "string", "bytes")
_TOO_DEEP = f"the schema nests over {MAX_SCHEMA_DEPTH} levels deep, or contains itself"


class Node(NamedTuple):
    """One type of a schema."""

    kind: str  # a primitive's name, or record, union, array, map, enum or fixed
    parts: tuple[Node, ...] = ()  # the fields, the branches, or the one type of the items
    names: tuple[str, ...] = ()  # of the fields, or an enum's symbols
    size: int = 0  # of a fixed type, in bytes

    def children(self, path: str) -> Iterator[tuple[str, Node]]:
        """Each part with its path, given this type's own."""
        if self.kind == "record":
            return zip((f"{path}.{name}" if path else name for name in self.names), self.parts)
        suffix = {"array": "[]", "map": "{}"}.get(self.kind, "")
        return ((path + suffix, part) for part in self.parts)

    def leaves(self, path: str = "") -> Iterator[tuple[str, str]]:
        """The path and kind of every type inside this one that has no parts."""
        if self.kind not in ("record", "union", "array", "map"):
            yield path, self.kind
        for inner, part in self.children(path):
            yield from part.leaves(inner)


@dataclass(frozen=True, eq=False)
class WriterSchema:
    """A schema under which records were written. It is compared and hashed by identity."""

    text: str  # JSON, complete in itself
    root: Node


def writer_schema(text: bytes) -> WriterSchema:
    """Parse a schema, or raise `BadMessageError`."""
    if len(text) > MAX_SCHEMA_BYTES:
        raise BadMessageError(f"the schema is over the limit of {MAX_SCHEMA_BYTES // MIB} MiB")
    try:
        return WriterSchema(text.decode(), _Parser().parse(json.loads(text.decode()), "", 0))
    except BadMessageError:
        raise
    except RecursionError:
        raise BadMessageError(_TOO_DEEP) from None
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise BadMessageError(f"the schema is not valid Avro: {error!r:.120}") from None


class _Parser:
    def __init__(self) -> None:
        self._named: dict[str, tuple[Any, str]] = {}
        self._types = 0

    def parse(self, schema: Any, namespace: str, depth: int) -> Node:
        self._types += 1
        if self._types > MAX_SCHEMA_TYPES:
            raise BadMessageError(f"the schema has over {MAX_SCHEMA_TYPES:,} types")
        if depth > MAX_SCHEMA_DEPTH:
            raise BadMessageError(_TOO_DEEP)
        kind, schema, namespace = self._resolve(schema, namespace)
        parts = []
        names = []
        size = 0
        if kind == "record":
            parts = [field["type"] for field in schema["fields"]]
            names = [field["name"] for field in schema["fields"]]
        elif kind == "union":
            parts = schema
        elif kind in ("array", "map"):
            parts = [schema["items" if kind == "array" else "values"]]
        elif kind == "enum":
            names = schema["symbols"]
            self._types += len(names)
        elif kind == "fixed":
            size = schema["size"]
            if type(size) is not int or not 0 <= size < 2**31:
                raise ValueError("bad size of a fixed type")
        if len({name.encode() for name in names}) < len(names):
            raise ValueError("a name is repeated")
        nodes = tuple(self.parse(part, namespace, depth + 1) for part in parts)
        return Node(kind, nodes, tuple(names), size)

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
        if kind in _PRIMITIVES:
            return kind, schema, namespace
        for name in (kind, f"{namespace}.{kind}", f".{kind}"):
            if name in self._named:
                schema, namespace = self._named[name]
                return schema["type"], schema, namespace
        raise ValueError(f"unknown type {kind}")
