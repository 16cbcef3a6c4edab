"""From a writer's schema and the fields that are wanted, to the plan that `reader` follows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from broker_module.avro import values as v
from broker_module.avro.schema import Node

_WIDTHS = {"null": 0, "boolean": 1, "float": 4, "double": 8}
_NUMBER = {v.AS_FLOAT, v.AS_INTEGER, v.AS_LABEL, v.AS_FLAG}
# The op that reads each kind of value, and the forms that it can give.
_READERS = {
    "boolean": (v.BOOLEAN, {*_NUMBER, v.AS_TEXT}),
    "int": (v.LONG, {*_NUMBER, v.AS_TEXT}),
    "long": (v.LONG, {*_NUMBER, v.AS_TEXT}),
    "float": (v.FLOAT, _NUMBER),
    "double": (v.DOUBLE, _NUMBER),
    "string": (v.STRING, {v.AS_TEXT, v.AS_LABEL, v.AS_SPAN}),
    "bytes": (v.STRING, {v.AS_TEXT, v.AS_LABEL}),
    "enum": (v.ENUM, {v.AS_TEXT, v.AS_LABEL}),
}


class Target(NamedTuple):
    """Where the reader puts a field."""

    place: int
    cell: int
    form: int
    cells: int = 1  # more only for text in the head


def can_read(kind: str, form: int) -> bool:
    """Whether a value of this Avro kind can be given in this form. If not, it reads as null."""
    return kind in _READERS and form in _READERS[kind][1]


def compile_plan(
    root: Node,
    targets: Mapping[str, Target],
    tables: Mapping[str, int],
    refused: Sequence[str] = (),
) -> np.ndarray:
    """The instructions that read records of this type.

    `targets` are by path; `a.b` can also be the value under the key `b` of a map `a`. Each item
    of an array in `tables` becomes a row, whose first cell is that table's number; if the array
    is a target too, its cell in the head says that it was not null. A record that has a value at
    one of the `refused` paths is refused, with that path's position as the reason.
    """
    compiler = _Compiler(targets, tables, {path: number for number, path in enumerate(refused)})
    compiler.walk(root, "", 0)
    return np.array([tuple(step) for step in compiler.steps], v.INSTRUCTION)


class _Step(NamedTuple):
    op: int
    size: int = 0
    null: int = -1
    place: int = v.NOWHERE
    cell: int = 0
    form: int = v.AS_TEXT
    jump: int = 0


class _Compiler:
    def __init__(
        self, targets: Mapping[str, Target], tables: Mapping[str, int], refused: Mapping[str, int]
    ) -> None:
        self.steps: list[_Step] = []
        self._targets = targets
        self._tables = tables
        self._refused = refused
        self._sealed = 0  # steps before this one may be jumped past, so none may grow

    def walk(self, node: Node, path: str, depth: int) -> None:
        """Add the steps for one value."""
        if node.kind == "record":
            for inner, part in node.children(path):
                self.walk(part, inner, depth + 1)
        elif node.kind == "union":
            self._union(node.parts, path, depth)
        elif node.kind in ("array", "map"):
            mark = self._targets.get(path) if path in self._tables else None
            place, cell = (mark.place, mark.cell) if mark else (v.NOWHERE, 0)
            start = self._add(_Step(v.BLOCK, depth, place=place, cell=cell))
            add_item = self._item if node.kind == "array" else self._entry
            add_item(node.parts[0], path, depth + 1)
            self._add(_Step(v.NEXT, depth, jump=start))
            self._land(start)
        else:
            self._leaf(node, path, null=-1)

    def _item(self, node: Node, path: str, depth: int) -> None:
        start = self._add(_Step(v.NEW_ROW, self._tables[path])) if path in self._tables else None
        self.walk(node, path + "[]", depth)
        if start is not None:
            self._add(_Step(v.END_ROW))
            self._land(start)

    def _entry(self, node: Node, path: str, depth: int) -> None:
        """One key of a map can be wanted, unless the map lies inside a row."""
        wanted = [
            inner
            for inner, target in self._targets.items()
            if inner.rpartition(".")[0] == path and target.place == v.IN_HEAD
        ]
        if not wanted:
            self._add(_Step(v.STRING))
            self.walk(node, path + "{}", depth)
            return
        key = wanted[0].rpartition(".")[2]
        test = self._add(_Step(v.KEY, _cell(key), cell=len(key)))
        self.walk(node, wanted[0], depth)
        done = self._add(_Step(v.JUMP))
        self._land(test)
        self.walk(node, path + "{}", depth)
        self._land(done)

    def _union(self, branches: Sequence[Node], path: str, depth: int) -> None:
        kinds = [branch.kind for branch in branches]
        if len(kinds) == 2 and "null" in kinds:
            null = kinds.index("null")
            if kinds[1 - null] in _READERS.keys() - {"enum"}:
                self._leaf(branches[1 - null], path, null=2 * null)
                return
        table = self._add(_Step(v.BRANCH, len(branches))) + 1
        self.steps += [_Step(v.JUMP)] * len(branches)
        exits = []
        for i, branch in enumerate(branches):
            self._land(table + i)
            self.walk(branch, path, depth + 1)
            exits.append(self._add(_Step(v.JUMP)))
        for step in exits:
            self._land(step)

    def _leaf(self, node: Node, path: str, null: int) -> None:
        kind = node.kind
        target = self._targets.get(path)
        if path in self._refused and kind != "null":
            self._add(_Step(v.REFUSE, self._refused[path], null))
        elif target and can_read(kind, target.form):
            op = _READERS[kind][0]
            size = len(node.names)
            if op == v.STRING and target.cells > 1:
                op = v.NAME
                size = target.cells
            self._add(_Step(op, size, null, target.place, target.cell, target.form))
            for symbol in node.names:
                text = symbol.encode()
                cell = _cell(symbol) if target.form == v.AS_TEXT else v.label(text, 0, len(text))
                self._add(_Step(v.JUMP, cell))
        elif kind == "fixed":
            self._skip(node.size)
        elif kind not in _WIDTHS:
            self._add(_Step(v.STRING if kind in ("string", "bytes") else v.LONG, null=null))
        elif null < 0:
            self._skip(_WIDTHS[kind])
        elif (last := self._last(v.SKIP_OPTIONALS)) and last.null == null and last.size < 16**14:
            shift = -(-last.size.bit_length() // 4) * 4
            self.steps[-1] = last._replace(size=last.size | _WIDTHS[kind] << shift)
        else:
            self._add(_Step(v.SKIP_OPTIONALS, _WIDTHS[kind], null))

    def _skip(self, size: int) -> None:
        if last := self._last(v.SKIP):
            self.steps[-1] = last._replace(size=last.size + size)
        elif size:
            self._add(_Step(v.SKIP, size))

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


def _cell(text: str) -> int:
    """`word(text)` with the sign that an int64 gives it."""
    return (v.word(text) + 2**63) % 2**64 - 2**63
