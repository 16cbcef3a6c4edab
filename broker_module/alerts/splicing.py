"""Cutting one field out of an encoded alert, without decoding the others."""

from __future__ import annotations

import dataclasses
import json
from functools import lru_cache

import numpy as np

from broker_module.alerts.plan import WriterSchema, compile_plan
from broker_module.avro.limits import CACHED_SCHEMAS
from broker_module.avro.reader import project


def without_field(schema: WriterSchema, record: memoryview, name: str) -> bytes | memoryview:
    """A record that the decoder has accepted, less its top-level field `name` if it has one."""
    if not (plans := _plans_around(schema, name)):
        return record
    data, unused = np.frombuffer(record, np.uint8), np.zeros((2, 1), np.int64)
    start, stop = (project(data, 0, len(data), plan, unused, 1, unused, 1)[0] for plan in plans)
    return b"".join((record[:start], record[stop:]))


@lru_cache(CACHED_SCHEMAS)
def _plans_around(schema: WriterSchema, name: str) -> list[np.ndarray]:
    """Plans that skip to the field's start, and to its end."""
    record = json.loads(schema.text)
    names = [field["name"] for field in record["fields"]]
    if name not in names:
        return []
    nothing = dataclasses.replace(schema.survey, head={}, tables={})
    return [
        compile_plan(record | {"fields": record["fields"][:count]}, nothing)[0]
        for count in (names.index(name), names.index(name) + 1)
    ]
