"""Real Rubin alerts with long histories, put back from Fink's tables into Rubin's own schema."""

from __future__ import annotations

import io
import json

import fastavro
from fastavro.repository import AbstractSchemaRepository
from fastavro.schema import load_schema

from broker_module.training.datasets.public.formats import Files, Row, ending, parquet_table
from broker_module.training.datasets.public.tables import Products

DEEP_FIELD = "deep_field_2026-03_v10_0.avro"

_SCHEMA = "lsst.v10_0.alert"
_SYNC_MARKER = bytes(range(16))  # in place of a random one, so that the file is always the same


class _SchemaFiles(AbstractSchemaRepository):
    """Rubin keeps each record of its schema in a file of that name."""

    def __init__(self, files: Files) -> None:
        self._files = files

    def load(self, name: str) -> Row:
        (contents,) = ending(self._files, f"{name}.avsc").values()
        return json.loads(contents)


def deep_field(files: Files) -> Products:
    """One Avro container, in order of time. The writer leaves out the fields that Fink added."""
    tables = map(parquet_table, ending(files, ".parquet").values())
    alerts = [_as_issued(row) for table in tables for row in table.to_pylist()]
    alerts.sort(key=lambda alert: alert["diaSource"]["midpointMjdTai"])
    schema = load_schema(_SCHEMA, repo=_SchemaFiles(files))
    container = io.BytesIO()
    fastavro.writer(container, schema, alerts, codec="deflate", sync_marker=_SYNC_MARKER)
    return {DEEP_FIELD: container.getvalue()}


def _as_issued(row: Row) -> Row:
    """Fink stores an absent record as one whose every field is null."""
    return {
        name: None if isinstance(value, dict) and set(value.values()) == {None} else value
        for name, value in row.items()
    }
