"""Cutting one field out of an encoded record, without decoding the others."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from broker_module.avro.limits import CACHED_SCHEMAS
from broker_module.avro.plan import compile_plan
from broker_module.avro.reader import project
from broker_module.avro.schema import WriterSchema


def without_field(
    schema: WriterSchema, record: bytes | memoryview, name: str
) -> bytes | memoryview:
    """A record that is known to be sound, less its top-level field `name` if it has one."""
    if not (plans := _plans_around(schema, name)):
        return record
    data = np.frombuffer(record, np.uint8)
    unused = np.zeros((2, 1), np.int64)
    start, stop = (project(data, 0, len(data), plan, unused, 1, unused, 1, 1)[0] for plan in plans)
    return b"".join((record[:start], record[stop:]))


@lru_cache(CACHED_SCHEMAS)
def _plans_around(schema: WriterSchema, name: str) -> list[np.ndarray]:
    """Plans that skip to the field's start, and to its end."""
    root = schema.root
    if name not in root.names:
        return []
    before = root.names.index(name)
    return [
        compile_plan(root._replace(parts=root.parts[:count]), {}, {})
        for count in (before, before + 1)
    ]
