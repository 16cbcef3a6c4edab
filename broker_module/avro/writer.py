"""Avro encoding of a whole Arrow batch, by a flat plan that follows its schema."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from broker_module.avro.varint import write_long
from broker_module.compiled import kernel, step

DOUBLE, LONG, INT, BOOLEAN, STRING, RECORD, ARRAY, END_OF_ITEM = range(8)
_LEAVES = {"double": DOUBLE, "int64": LONG, "int32": INT, "bool": BOOLEAN, "string": STRING}
_MOST_BYTES = 12  # of one value but for a string's text: its union branch, a varint, an array's end
NOT_OPTIONAL = -2
NEVER_NULL = -1

# One type of the schema, in the order of writing. Buffers are given by their place in one heap.
NODE = np.dtype(
    [
        ("op", "i8"),
        ("first", "i8"),  # the Arrow array's offset
        ("validity", "i8"),  # or NOT_OPTIONAL, or NEVER_NULL
        ("values", "i8"),  # or the offsets of strings and arrays
        ("text", "i8"),
        ("jump", "i8"),  # past this type; from END_OF_ITEM, back to the item
    ]
)


class Encoded(NamedTuple):
    """Record `i` is `data[offsets[i]:offsets[i + 1]]`."""

    data: memoryview
    offsets: np.ndarray

    def records(self) -> list[Any]:
        offsets = self.offsets.tolist()
        return [self.data[start:stop] for start, stop in zip(offsets, offsets[1:])]


def encode(batch: pa.RecordBatch) -> Encoded:
    """Each row under the Avro schema that `schema.avro_type` gives for the batch's fields."""
    plan = _Plan()
    for column, values in zip(batch.schema, batch.columns):
        plan.add(values, column.nullable)
    heap = np.frombuffer(b"".join(plan.buffers), np.uint8)
    out = np.empty(plan.size + _MOST_BYTES * plan.n_values, np.uint8)
    offsets = np.zeros(batch.num_rows + 1, np.int64)
    nodes = np.array(plan.nodes, np.int64).reshape(-1).view(NODE)
    stack = np.empty((len(nodes), 2), np.int64)
    _encode(nodes, heap, heap.view(np.int32), heap.view(np.int64), stack, out, offsets)
    return Encoded(out[: offsets[-1]].data, offsets)


class _Plan:
    def __init__(self) -> None:
        self.nodes: list[list[int]] = []
        self.buffers: list[pa.Buffer | bytes] = []
        self.size = self.n_values = 0

    def add(self, values: pa.Array, optional: bool) -> None:
        kind = values.type
        buffers = values.buffers()
        node = [RECORD, values.offset, NEVER_NULL if optional else NOT_OPTIONAL, 0, 0, 0]
        self.nodes.append(node)
        self.n_values += len(values)
        if optional and values.null_count:
            node[2] = self._place(buffers[0])
        if isinstance(kind, pa.StructType):
            for position, column in enumerate(kind):
                self.add(values.field(position), column.nullable)
        elif isinstance(kind, pa.ListType):
            node[0] = ARRAY
            node[3] = self._place(buffers[1])
            item = len(self.nodes)
            self.add(values.values, optional=False)
            self.nodes.append([END_OF_ITEM, 0, NOT_OPTIONAL, 0, 0, item])
        else:
            node[0] = LONG if isinstance(kind, pa.TimestampType) else _LEAVES[str(kind)]
            node[3] = self._place(buffers[1])
            if node[0] == STRING:
                node[4] = self._place(buffers[2])
        node[5] = len(self.nodes)

    def _place(self, buffer: pa.Buffer | None) -> int:
        start = self.size
        if buffer is not None:
            padding = bytes(-buffer.size % 8)
            self.buffers += (buffer, padding)
            self.size += buffer.size + len(padding)
        return start


@kernel(allocates=False)
def _encode(
    plan: np.ndarray,
    heap: np.ndarray,
    ints: np.ndarray,
    longs: np.ndarray,
    stack: np.ndarray,
    out: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """`ints` and `longs` are the heap too. The stack keeps our place in each enclosing array."""
    at = 0
    for row in range(len(offsets) - 1):
        index = row
        stop = row + 1
        depth = 0
        position = 0
        while position < len(plan):
            node = plan[position]
            position += 1
            item = node.first + index
            if node.validity != NOT_OPTIONAL:
                present = node.validity == NEVER_NULL or _bit(heap, node.validity, item) == 1
                out[at] = 2 * present
                at += 1
                if not present:
                    position = node.jump
                    continue
            if node.op == ARRAY:
                begin = ints[node.values // 4 + item]
                end = ints[node.values // 4 + item + 1]
                at = write_long(out, at, np.int64(end - begin))
                if begin == end:
                    position = node.jump
                    continue
                stack[depth, 0] = index
                stack[depth, 1] = stop
                index = begin
                stop = end
                depth += 1
            elif node.op == END_OF_ITEM:
                index += 1
                if index < stop:
                    position = node.jump
                else:
                    out[at] = 0
                    at += 1
                    depth = depth - 1
                    index = stack[depth, 0]
                    stop = stack[depth, 1]
            elif node.op != RECORD:
                # The plain items of an array go out in one run.
                count = stop - index if position > 1 and plan[position - 2].op == ARRAY else 1
                at = _write_values(node, item, item + count, heap, ints, longs, out, at)
                index += count - 1
        offsets[row + 1] = at


@step
def _write_values(
    node: np.record,
    begin: int,
    end: int,
    heap: np.ndarray,
    ints: np.ndarray,
    longs: np.ndarray,
    out: np.ndarray,
    at: int,
) -> int:
    if node.op == DOUBLE:
        return _copy(heap, node.values + 8 * begin, 8 * (end - begin), out, at)
    for item in range(begin, end):
        if node.op == BOOLEAN:
            out[at] = _bit(heap, node.values, item)
            at += 1
        elif node.op == STRING:
            start, stop = ints[node.values // 4 + item], ints[node.values // 4 + item + 1]
            size = np.int64(stop - start)
            at = _copy(heap, node.text + start, size, out, write_long(out, at, size))
        elif node.op == INT:
            at = write_long(out, at, np.int64(ints[node.values // 4 + item]))
        else:
            at = write_long(out, at, longs[node.values // 8 + item])
    return at


@step
def _bit(heap: np.ndarray, start: int, item: int) -> int:
    return (heap[start + (item >> 3)] >> (item & 7)) & 1


@step
def _copy(heap: np.ndarray, start: int, size: int, out: np.ndarray, at: int) -> int:
    for k in range(size):  # unsigned indices cannot wrap around, so the loop vectorises
        out[np.uint64(at + k)] = heap[np.uint64(start + k)]
    return at + size
