"""From a batch of Kafka messages to what must be sent for it, as the settings say."""

from __future__ import annotations

import gc
import logging
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from broker_module import filters
from broker_module.alerts.decoder import Decoded, Decoder
from broker_module.avro.containers import Block
from broker_module.avro.limits import MIB, BadMessageError
from broker_module.avro.registry import Registry
from broker_module.compiled.arrow import as_numpy
from broker_module.errors import RainbowError
from broker_module.history.store import open_store
from broker_module.packets.framing import Framer
from broker_module.pipeline import Pipeline
from broker_module.settings.sections import Settings, reveal
from broker_module.simulation.stream import simulate
from broker_module.worker.schemas import BackgroundFinder

_WARM_UP_ALERTS = 20
_DECODED_BYTES = 82 * MIB  # of records at once, however far their containers expand

log = logging.getLogger(__name__)


class Enriched(NamedTuple):
    """The packets of some of a batch's alerts, and where each may go."""

    packets: pa.RecordBatch
    keys: list[bytes]
    values: list[bytes]
    origins: list[int]  # for each packet, the position of its message in the batch
    public: list[int]  # the packets for the main topic
    private: list[int]  # all the others
    routes: dict[str, list[int]]  # for each filter's topic, the public packets that pass
    filter_errors: dict[str, int]


class Enricher:
    """The decoder, framing and filters that the settings name. It connects to nothing."""

    def __init__(self, settings: Settings) -> None:
        output = settings.output
        url = reveal(settings.output.registry_url)
        register = Registry(url).register if url else None
        self._framer = Framer(output.framing, output.full, register, output.topic)
        self._filters = {topic: filters.load(spec) for topic, spec in settings.filters.items()}
        self.decoder = Decoder(finder=BackgroundFinder(settings.schemas))
        self.batch_size = settings.batch_size

    def warm_up(self, pipeline: Pipeline) -> None:
        """Load or compile the kernels now, not while holding partitions and database locks."""
        log.info("connected; loading the kernels, which the first start has to compile")
        decoded = self.decoder.decode([message.value for message in simulate(_WARM_UP_ALERTS)])
        with Pipeline(
            open_store(None), pipeline.model, pipeline.dust, pipeline.galaxies
        ) as scratch:
            Framer().frame(scratch.process(decoded.alerts))
        gc.collect()
        gc.freeze()  # what is loaded by now stays, and the collector need not walk it again

    def address(self, packets: pa.RecordBatch, decoded: Decoded, origins: list[int]) -> Enriched:
        """Frame the packets of the `decoded` alerts, and find the filters that each passes.

        No filter sees a private packet, since it could log it or send it elsewhere.
        """
        keys, values = self._framer.frame(packets, decoded)
        is_public = as_numpy(packets.column("public"))
        public = np.flatnonzero(is_public)
        private = np.flatnonzero(~is_public)
        routes = {}
        errors = {}
        if self._filters and len(public):
            shown = packets.filter(packets.column("public")) if len(private) else packets
            for topic, passes in self._filters.items():
                mask, errors[topic] = passes(shown)
                routes[topic] = public[mask].tolist()
        return Enriched(
            packets, keys, values, origins, public.tolist(), private.tolist(), routes, errors
        )


class _Record(NamedTuple):
    origin: int  # the position of its message in the batch
    block: Block  # of one alert


class Batch:
    """Messages on their way to packets, a part at a time so that memory stays bounded.

    `reasons` says why a message is rejected, by its position, and `faults` has the errors of
    ours among those. Neither is logged here: the message may be private.
    """

    def __init__(self, messages: Sequence[Any], enricher: Enricher, pipeline: Pipeline) -> None:
        self.messages = messages
        self._enricher = enricher
        self._pipeline = pipeline
        self.reasons: dict[int, str] = {}
        self.faults: dict[int, Exception] = {}
        self._n_unframed = 0
        self._unanswered: deque[_Record] = deque()
        self._at_once = enricher.batch_size
        self._parts: Iterator[Enriched] | None = None

    def next_part(self) -> Enriched | None:
        """The next packets; None after the last. After an outage's error, call it again.

        An alert that trips a fault of ours is found by halving and rejected, so it stalls nothing.
        """
        while True:
            if self._parts is None:
                self._unframe_more()
                if not self._unanswered:
                    return None
                self._parts = self._enrich(list(islice(self._unanswered, self._at_once)))
            parts = self._parts
            self._parts = None
            try:
                part = next(parts, None)
            except (RainbowError, OSError):
                raise
            except Exception as error:
                self._at_once = min(self._at_once, len(self._unanswered)) // 2
                if not self._at_once:
                    self._reject_for_our_fault(self._unanswered.popleft().origin, error)
                    self._at_once = self._enricher.batch_size
                continue
            if part is not None:
                self._parts = parts
                return part

    def _unframe_more(self) -> None:
        size = sum(block.stop - block.start for _, block in self._unanswered)
        for origin in range(self._n_unframed, len(self.messages)):
            if size >= _DECODED_BYTES or len(self._unanswered) >= self._enricher.batch_size:
                return
            for block in self._unframe(origin):
                self._unanswered.append(_Record(origin, block))
                size += block.stop - block.start
            self._n_unframed = origin + 1

    def _unframe(self, origin: int) -> Sequence[Block]:
        """A block for each alert of a message."""
        message = self.messages[origin]
        decoder = self._enricher.decoder
        try:
            block = decoder.unframe(message.value(), message.key())
            if block.size == 1:
                return [block]
            decoded = decoder.decode([block])
        except BadMessageError as error:
            self.reasons[origin] = str(error)
        except (RainbowError, OSError):
            raise
        except Exception as error:
            self._reject_for_our_fault(origin, error)
        else:
            self.reasons.update((origin, reason) for _, reason in decoded.rejections)
            return decoded.originals
        return []

    def _enrich(self, records: list[_Record]) -> Iterator[Enriched]:
        """These are the first of the unanswered records. Each leaves the queue with its answer."""
        decoded = self._enricher.decoder.decode([record.block for record in records])
        self.reasons.update((records[index].origin, reason) for index, reason in decoded.rejections)
        n_packets = n_answered = 0
        for packets in self._pipeline.stream(decoded.alerts):
            piece = slice(n_packets, n_packets + len(packets))
            indices = decoded.origins[piece].tolist()
            part = self._enricher.address(
                packets,
                decoded._replace(originals=decoded.originals[piece]),
                [records[index].origin for index in indices],
            )
            self._drop(indices[-1] + 1 - n_answered)
            n_packets = piece.stop
            n_answered = indices[-1] + 1
            yield part
        self._drop(len(records) - n_answered)

    def _drop(self, count: int) -> None:
        for _ in range(count):
            self._unanswered.popleft()

    def _reject_for_our_fault(self, origin: int, error: Exception) -> None:
        self.faults[origin] = error
        self.reasons[origin] = f"internal error: {error!r}"
