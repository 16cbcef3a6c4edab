"""A ZTF alert as it may be passed on: without the rows of other private programmes."""

from __future__ import annotations

import io
import json
from functools import lru_cache
from typing import Any

from broker_module.alerts.batch import PUBLIC
from broker_module.alerts.ztf import ZTF, programme_of
from broker_module.avro.limits import CACHED_SCHEMAS
from broker_module.avro.schema import WriterSchema


def without_others_rows(schema: WriterSchema, record: bytes | memoryview, programme: int) -> bytes:
    """The record with only the public rows and those of `programme`. Few alerts need this."""
    import fastavro

    parsed, stream = _parse(schema), io.BytesIO()
    alert: Any = fastavro.schemaless_reader(io.BytesIO(record), parsed, None)
    for name in ZTF.histories:
        if rows := alert.get(name):
            owners = (programme_of(int((row or {}).get("programid") or 0)) for row in rows)
            alert[name] = [row for row, owner in zip(rows, owners) if owner in (PUBLIC, programme)]
    fastavro.schemaless_writer(stream, parsed, alert)
    return stream.getvalue()


@lru_cache(CACHED_SCHEMAS)
def _parse(schema: WriterSchema) -> Any:
    """Without defaults, some of which fastavro refuses, or logical types, which it would round."""
    import fastavro

    def bare(node: dict[str, Any]) -> dict[str, Any]:
        return {key: node[key] for key in node if key not in ("default", "logicalType")}

    return fastavro.parse_schema(json.loads(schema.text, object_hook=bare))
