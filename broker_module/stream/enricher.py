"""From a batch of Kafka values to what must be sent for it, as the settings say."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from broker_module import filters
from broker_module.alerts.decoder import Decoder
from broker_module.alerts.schemas import Registry
from broker_module.errors import RainbowError
from broker_module.fitting.calibration import calibration_of
from broker_module.history.store import open_store
from broker_module.model.rainbow import DEFAULT_MODEL, Model
from broker_module.packets.framing import Framer
from broker_module.pipeline import Pipeline
from broker_module.settings.sections import Settings, reveal
from broker_module.simulation.stream import simulate

_WARM_UP_ALERTS = 20

log = logging.getLogger(__name__)


class Enriched(NamedTuple):
    packets: pa.RecordBatch
    keys: list[bytes]
    values: list[bytes]
    origins: list[int]  # for each packet, the position of its message
    routes: dict[str, list[int]]  # for each filter's topic, the packets that pass
    filter_errors: dict[str, int]


class Enricher:
    """Everything that can be wrong with the settings is found on construction."""

    def __init__(self, settings: Settings) -> None:
        output, schemas = settings.output, settings.schemas
        model = Model.named(settings.model) if settings.model else DEFAULT_MODEL
        calibration_of(model)
        dust = None
        if settings.dust_map:
            from broker_module.desk.dust import DustMap

            dust = DustMap(settings.dust_map)
        url = reveal(output.registry_url)
        register = Registry(url).register if url else None
        self._framer = Framer(output.framing, output.full, register, output.topic)
        self._decoder = Decoder(schemas.folder, reveal(schemas.registry_url))
        self._filters = {topic: filters.load(spec) for topic, spec in settings.filters.items()}
        self.store = open_store(settings.history.location(), settings.history.expiry_days)
        self._pipeline = Pipeline(self.store, model, dust)

    def warm_up(self) -> None:
        """Load or compile the kernels now, not while holding partitions and database locks."""
        decoded = self._decoder.decode([message.value for message in simulate(_WARM_UP_ALERTS)])
        with open_store(None) as scratch:
            Framer().frame(Pipeline(scratch, self._pipeline.model).process(decoded.alerts))

    def enrich(self, values: Sequence[bytes | None]) -> tuple[list[Enriched], dict[int, str]]:
        """The packets, and the reason for each message that has none. Safe to call again.

        A message that trips a fault of ours is found and rejected, so that it stalls nothing.
        """
        parts: list[Enriched] = []
        reasons: dict[int, str] = {}
        spans = [range(len(values))]
        while spans:
            span = spans.pop()
            try:
                self._add(values, span, parts, reasons)
            except (RainbowError, OSError):
                raise
            except Exception as error:
                if len(span) > 1:
                    spans += [span[len(span) // 2 :], span[: len(span) // 2]]
                else:
                    log.exception("an internal error")
                    reasons[span[0]] = f"internal error: {error!r}"
        return parts, reasons

    def _add(
        self,
        values: Sequence[bytes | None],
        span: range,
        parts: list[Enriched],
        reasons: dict[int, str],
    ) -> None:
        decoded = self._decoder.decode(values[span.start : span.stop])
        if len(decoded.origins):
            packets = self._pipeline.process(decoded.alerts)
            keys, framed = self._framer.frame(packets, decoded)
            routes, errors = {}, {}
            for topic, passes in self._filters.items():
                mask, errors[topic] = passes(packets)
                routes[topic] = np.flatnonzero(mask).tolist()
            origins = (decoded.origins + span.start).tolist()
            parts.append(Enriched(packets, keys, framed, origins, routes, errors))
        reasons.update((span[index], reason) for index, reason in decoded.rejections)
