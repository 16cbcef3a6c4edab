"""What the history remembers of each source: that it has been started, and how far it was read.

Kafka drops a group's offsets when their topic is deleted, or when the group has been idle for a
week. By Kafka alone, a worker that comes back then cannot be told from one that is new.
"""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping
from contextlib import closing

from confluent_kafka import Consumer, KafkaException
from confluent_kafka.admin import ClusterMetadata

from broker_module.history.store import Store
from broker_module.kafka import offsets
from broker_module.kafka.cluster import CONNECT_SECONDS, fetch_metadata, open_client
from broker_module.kafka.errors import REFUSALS, ClusterError
from broker_module.kafka.offsets import Partition
from broker_module.settings.sections import Output, Settings, Source
from broker_module.worker.positions import Position
from broker_module.worker.watchers import SourceWatcher, offset_client

_PREFIX = "source "

Bookmarks = dict[str, dict[Partition, Position]]  # by the source's name

log = logging.getLogger(__name__)


def open_bookmarks(
    store: Store,
    settings: Settings,
    metadata: Mapping[str, ClusterMetadata],
    watchers: Mapping[str, SourceWatcher],
) -> Bookmarks:
    """Each source's saved positions. A source that has none starts now, as its `start` says."""
    notes = store.read_notes(_PREFIX)
    saved: Bookmarks = {}
    for key, value in notes.items():
        name, group, *partition = json.loads(key.removeprefix(_PREFIX))
        if name in settings.sources and settings.sources[name].group == group:
            positions = saved.setdefault(name, {})
            if partition:
                positions[tuple(partition)] = Position(*json.loads(value))

    new: Bookmarks = {}
    for name in settings.sources.keys() - saved.keys():
        source = settings.sources[name]
        topic_ids = watchers[name].topic_ids
        partitions = offsets.partitions_of(metadata[name], topic_ids)
        try:
            # A history with no bookmarks may have replaced one that was lost.
            skip = source.start == "latest" and bool(notes or not _has_packets(settings.output))
            starts = _first_offsets(source, partitions, skip)
        except KafkaException as error:
            if error.args[0].code() in REFUSALS:
                raise ClusterError(f"source {name}: {error.args[0].str()}") from None
            raise
        if source.start == "latest" and not skip:
            log.info("source %s skips nothing, since the output shows an earlier run", name)
        new[name] = {each: Position(at, topic_ids[each[0]]) for each, at in starts.items()}
    if new:
        save_bookmarks(store, settings, new)
    return saved | new


def save_bookmarks(store: Store, settings: Settings, bookmarks: Bookmarks) -> None:
    """Record that these sources have started, and these positions in them."""
    notes = {}
    for name, positions in bookmarks.items():
        source = [name, settings.sources[name].group]
        notes[_PREFIX + json.dumps(source)] = "started"
        for partition, position in positions.items():
            notes[_PREFIX + json.dumps([*source, *partition])] = json.dumps(position)
    store.write_notes(notes)


def _first_offsets(source: Source, partitions: list[Partition], skip: bool) -> offsets.Offsets:
    with closing(offset_client(source)) as client:
        if skip:
            ends = offsets.end_offsets(client, partitions, CONNECT_SECONDS)
            offsets.skip_backlog(client, ends, CONNECT_SECONDS)
        commits = offsets.commits(client, partitions, CONNECT_SECONDS)
        starts = offsets.start_offsets(client, partitions, CONNECT_SECONDS)
    return starts | {partition: commit.offset for partition, commit in commits.items()}


def _has_packets(output: Output) -> bool:
    partitions = offsets.partitions_of(fetch_metadata(output), [output.topic])
    config = {"group.id": "rainbow-broker", "enable.auto.commit": False}  # required, and unused
    with closing(open_client(Consumer, output, config)) as client:
        return any(offsets.end_offsets(client, partitions, CONNECT_SECONDS).values())
