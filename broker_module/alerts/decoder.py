"""From a batch of messages to alerts and rejections."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from broker_module.alerts.batch import Alerts, concatenate, take
from broker_module.alerts.conversion import Raw, Survey, convert, faults, nulls
from broker_module.alerts.limits import MAX_MESSAGE_ROWS, MAX_ROWS, MIN_ROW_BYTES, OVER_MAX_ROWS
from broker_module.alerts.plan import Plan, plan_for
from broker_module.avro import reader
from broker_module.avro.containers import Block
from broker_module.avro.limits import CACHED_SCHEMAS, MIB, BadMessageError
from broker_module.avro.registry import SchemaFinder
from broker_module.avro.schema import WriterSchema
from broker_module.avro.unframing import Unframer

_REASONS = {
    reader.TRUNCATED: "the record is truncated, or does not follow its schema",
    reader.CORRUPT: "the record does not follow its schema",
    reader.TOO_MANY_ROWS: OVER_MAX_ROWS,
}
_CROWDED = (
    f"the message has over the limit of {MAX_MESSAGE_ROWS:,} photometry rows, "
    f"or of one for every {MIN_ROW_BYTES} of its bytes"
)
_KEPT_CELLS = 8 * MIB  # a larger table is not kept for the next batch


class Decoded(NamedTuple):
    """The alerts of a batch of messages, in the messages' order."""

    alerts: Alerts
    origins: np.ndarray  # for each alert, the position of its message
    rejections: list[tuple[int, str]]  # the position of a message, and the reason
    originals: Sequence[Block] = ()  # for each alert, its record as it came

    def schema(self, index: int) -> WriterSchema:
        """The schema that an alert was written under; the same object while it stays cached."""
        return self.originals[index].schema

    def record(self, index: int) -> memoryview:
        """An alert's Avro encoding, without any framing."""
        original = self.originals[index]
        return memoryview(original.data)[original.start : original.stop]


class Decoder(Unframer):
    """Decodes the messages of every survey and broker, in any framing. Use one for each thread.

    `schemas` is a folder of schemas and `registry` the URL of a schema registry. They serve
    messages that carry a schema id which `lsst-alert-packet` does not have. A ready `finder`
    stands in for both.
    """

    def __init__(
        self,
        schemas: str | os.PathLike[str] | None = None,
        registry: str | None = None,
        *,
        finder: SchemaFinder | None = None,
    ) -> None:
        super().__init__((finder or SchemaFinder(schemas, registry)).find)
        self.plan_for = lru_cache(CACHED_SCHEMAS)(plan_for)
        self._tables: dict[Survey, _Tables] = {}

    def decode(self, messages: Iterable[bytes | Block | None], originals: bool = True) -> Decoded:
        """Each message gives its alerts or a rejection; `RegistryUnavailable` gives neither.

        A message is a Kafka value, or what `unframe(value, key)` made of one. Fink's need the key.
        Without `originals` no message is kept, and the next can take its place in the cache.
        """
        rejections = []
        for tables in self._tables.values():
            tables.clear()
        for index, message in enumerate(messages):
            try:
                block = message if isinstance(message, Block) else self.unframe(message)
                plan = self.plan_for(block.schema)
                if plan.survey not in self._tables:
                    self._tables[plan.survey] = _Tables(plan.survey)
                size = len(message if isinstance(message, bytes) else block.data)
                most_rows = min(size // MIN_ROW_BYTES, MAX_MESSAGE_ROWS)
                self._tables[plan.survey].add(block, plan, index, most_rows, originals)
            except BadMessageError as error:
                rejections.append((index, str(error)))

        used = [tables for tables in self._tables.values() if tables.origins]
        alerts = concatenate([convert(tables.survey, tables.raw()) for tables in used])
        origins = np.array([index for tables in used for index in tables.origins], np.int64)
        records = [original for tables in used for original in tables.originals]
        unusable = faults(alerts)
        if unusable or len(used) > 1:
            rejections += {int(origins[i]): reason for i, reason in unusable.items()}.items()
            order = np.argsort(origins, kind="stable")
            order = order[~np.isin(order, list(unusable))]
            alerts = take(alerts, order)
            origins = origins[order]
            records = [records[i] for i in order.tolist()] if originals else []
        return Decoded(alerts, origins, sorted(rejections), records)


class _Tables:
    """One survey's raw records of the batch being decoded. Record 0 of each holds the nulls."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self._allocate()
        self.clear()

    def _allocate(self) -> None:
        self._heads = nulls(self.survey.head_dtype, 64).view(np.int64).reshape(64, -1)
        self._rows = nulls(self.survey.row_dtype, 1024).view(np.int64).reshape(1024, -1)

    def clear(self) -> None:
        self.origins: list[int] = []
        self.originals: list[Block] = []
        self._offsets = [1]
        if self._heads.size + self._rows.size > _KEPT_CELLS:
            self._allocate()

    def add(self, block: Block, plan: Plan, origin: int, most_rows: int, keep: bool) -> None:
        """Project all of a block's records, or none."""
        schema, data, at, stop, count = block
        array = np.frombuffer(data, np.uint8)
        offsets = self._offsets
        before = len(self.origins)
        try:
            while len(self.origins) < before + count:
                end, free = reader.project(
                    array, at, stop, plan.instructions,
                    self._heads, len(offsets), self._rows, offsets[-1], MAX_ROWS,
                )  # fmt: skip
                if end == reader.NO_ROOM:
                    self._grow()
                    continue
                if end < 0:
                    raise BadMessageError(
                        plan.refusals[free] if end == reader.REFUSED else _REASONS[end]
                    )
                if free - offsets[before] > most_rows:
                    raise BadMessageError(_CROWDED)
                offsets.append(free)
                self.origins.append(origin)
                if keep:
                    self.originals.append(block if count == 1 else Block(schema, data, at, end, 1))
                at = end
            if at != stop:
                raise BadMessageError("bytes are left over: the record does not follow its schema")
        except BadMessageError:
            del offsets[before + 1 :], self.origins[before:], self.originals[before:]
            raise

    def _grow(self) -> None:
        if len(self._offsets) >= len(self._heads):
            self._heads = reader.doubled(self._heads)
        else:
            self._rows = reader.doubled(self._rows)

    def raw(self) -> Raw:
        heads = self._heads[1 : len(self._offsets)].ravel().view(self.survey.head_dtype)
        rows = self._rows[1 : self._offsets[-1]].ravel().view(self.survey.row_dtype)
        return Raw(heads, rows, np.array(self._offsets, np.int64) - 1)
