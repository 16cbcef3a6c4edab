"""From a batch of Kafka values to what must be sent for it, as the settings say."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Union

import numpy as np
import pyarrow as pa

from broker_module import filters
from broker_module.alerts.decoder import Decoder
from broker_module.avro.containers import CONTAINER_MAGIC, Block, lone_record
from broker_module.avro.limits import MAX_MESSAGE_BYTES, MIB
from broker_module.avro.registry import Registry
from broker_module.errors import RainbowError
from broker_module.forecast.weights import calibration_of
from broker_module.history.store import open_store
from broker_module.model.rainbow import DEFAULT_MODEL, Model
from broker_module.packets.framing import Framer
from broker_module.pipeline import Pipeline
from broker_module.settings.sections import Settings, reveal
from broker_module.simulation.stream import simulate

_WARM_UP_ALERTS = 20
_CHUNK_BYTES = 48 * MIB

Item = tuple[int, Union[bytes, Block]]  # the position of a message in its batch, and an alert of it
Reasons = dict[int, str]  # for rejections, by that position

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
        self._batch_size = settings.batch_size

    def warm_up(self) -> None:
        """Load or compile the kernels now, not while holding partitions and database locks."""
        log.info("connected; loading the kernels, which the first start has to compile")
        decoded = self._decoder.decode([message.value for message in simulate(_WARM_UP_ALERTS)])
        with open_store(None) as scratch:
            Framer().frame(Pipeline(scratch, self._pipeline.model).process(decoded.alerts))

    def chunks(self, values: Sequence[bytes | None], reasons: Reasons) -> Iterator[list[Item]]:
        """The batch in pieces that fit in memory, however its containers expand. Usually one."""
        chunk: list[Item] = []
        weight = 0
        for origin, value in enumerate(values):
            for item in self._unpack(origin, value, reasons):
                chunk.append((origin, item))
                weight += item.stop - item.start if isinstance(item, Block) else len(item)
                if len(chunk) >= self._batch_size or weight >= _CHUNK_BYTES:
                    yield chunk
                    chunk, weight = [], 0
        if chunk:
            yield chunk

    def enrich(self, chunk: list[Item], reasons: Reasons) -> list[Enriched]:
        """The packets; a message that has none gets a reason. Safe to call again.

        A message that trips a fault of ours is found and rejected, so that it stalls nothing.
        """
        try:
            return self._enrich(chunk, reasons)
        except (RainbowError, OSError):
            raise
        except Exception as error:
            if len(chunk) == 1:
                log.exception("an internal error")
                reasons[chunk[0][0]] = f"internal error: {error!r}"
                return []
        half = len(chunk) // 2
        return self.enrich(chunk[:half], reasons) + self.enrich(chunk[half:], reasons)

    def _unpack(
        self, origin: int, value: bytes | None, reasons: Reasons
    ) -> Sequence[bytes | Block]:
        """One item for each alert of a container; any other message as it is."""
        if not (value and value.startswith(CONTAINER_MAGIC) and len(value) <= MAX_MESSAGE_BYTES):
            return [value or b""]
        try:
            if record := lone_record(value, self._decoder.header(value)):
                return [record]
            decoded = self._decoder.decode([value])
        except Exception:  # `enrich` will meet it too, and give the reason
            return [value]
        reasons.update((origin, reason) for _, reason in decoded.rejections)
        return decoded.originals

    def _enrich(self, chunk: list[Item], reasons: Reasons) -> list[Enriched]:
        decoded = self._decoder.decode([item for _, item in chunk])
        reasons.update((chunk[index][0], reason) for index, reason in decoded.rejections)
        if not len(decoded.origins):
            return []
        packets = self._pipeline.process(decoded.alerts)
        keys, values = self._framer.frame(packets, decoded)
        routes, errors = {}, {}
        for topic, passes in self._filters.items():
            mask, errors[topic] = passes(packets)
            routes[topic] = np.flatnonzero(mask).tolist()
        origins = [chunk[index][0] for index in decoded.origins.tolist()]
        return [Enriched(packets, keys, values, origins, routes, errors)]
