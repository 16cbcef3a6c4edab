"""Where a worker stands in each of its partitions, and the alerts that went before it read them.

An offset means something only in the topic that it was read from, and a topic can be deleted and
made again under the same name. So each of our commits carries its topic's id.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING, OFFSET_STORED, TopicPartition

from broker_module.kafka.offsets import Partition

_TAG = "topic-id:"

log = logging.getLogger(__name__)


class Position(NamedTuple):
    """The offset of the next message to read."""

    offset: int
    topic_id: str  # "" if unknown

    @staticmethod
    def of_commit(commit: TopicPartition) -> Position:
        """A commit that an operator made, or an older client read, has no id."""
        text = getattr(commit, "metadata", None) or ""
        return Position(commit.offset, text[len(_TAG) :] if text.startswith(_TAG) else "")

    def as_commit(self, partition: Partition) -> TopicPartition:
        if not self.topic_id:
            return TopicPartition(*partition, self.offset)
        return TopicPartition(*partition, self.offset, _TAG + self.topic_id)

    def is_in(self, topic_id: str) -> bool:
        """False if the position is known to belong to another topic than this."""
        return not (self.topic_id and topic_id) or self.topic_id == topic_id


class Positions:
    """One source's. `saved` are the positions in the history, for when Kafka has none.

    With `resume_saved`, reading goes on from those. Without, it starts at the oldest message, as
    somebody who deletes a group to replay a topic expects.
    """

    def __init__(self, source: str, saved: Mapping[Partition, Position], resume_saved: bool):
        self._source = source
        self._saved = saved
        self._resume_saved = resume_saved
        self.next: dict[Partition, int] = {}  # the offset after the last message taken
        self._delivered: dict[Partition, int] = {}  # the same, without the batch in hand
        self.unsaved: dict[Partition, Position] = {}  # committed, but not yet in the history
        self.missed = 0  # alerts that were removed unread
        self._topic_ids: dict[str, str] = {}
        self._committed: dict[Partition, Position] = {}
        self._ends: dict[Partition, int] = {}
        self._confirmed: set[Partition] = set()  # those whose position Kafka has answered from

    def assign(
        self,
        partitions: Iterable[Partition],
        committed: Mapping[Partition, Position],
        topic_ids: Mapping[str, str],
    ) -> list[TopicPartition]:
        """Take these partitions in place of the last. Returns where to start reading each."""
        self.forget_deleted(topic_ids)
        self.next = {}
        self._committed = dict(committed)
        self._topic_ids = dict(topic_ids)
        starts = []
        self._confirmed = set()
        for partition in partitions:
            topic_id = self._topic_ids.setdefault(partition[0], "")
            commit = committed.get(partition)
            saved = self._saved.get(partition)
            start = OFFSET_BEGINNING
            self.next[partition] = 0
            if commit and commit.is_in(topic_id):
                start = OFFSET_STORED
                self.next[partition] = commit.offset
            elif saved and saved.is_in(topic_id):
                self.next[partition] = saved.offset
                if self._resume_saved and saved.topic_id and topic_id:
                    start = saved.offset
            starts.append(TopicPartition(*partition, start))
        self._ends = {each: end for each, end in self._ends.items() if each in self.next}
        self._delivered = dict(self.next)
        return starts

    def advance(self, partition: Partition, offset: int) -> None:
        self.next[partition] = offset
        self._confirmed.add(partition)

    def finish_batch(self) -> dict[Partition, Position]:
        """Count all that was taken as delivered. Returns the positions that Kafka lacks."""
        self._delivered = dict(self.next)
        now = {
            each: Position(self.next[each], self._topic_ids[each[0]]) for each in self._confirmed
        }
        return {each: at for each, at in now.items() if at != self._committed.get(each)}

    def note_committed(self, positions: Mapping[Partition, Position]) -> None:
        self._committed.update(positions)
        self.unsaved.update(positions)

    def note_oldest(self, partition: Partition, oldest: int) -> None:
        """Count the alerts between our position and the partition's oldest message."""
        self._count_missed(partition, self.next[partition], oldest, "retention removed them")

    def note_ends(self, ends: Mapping[Partition, Position]) -> None:
        """Remember where our partitions end, since nobody can say once a topic is deleted."""
        for partition in self.next.keys() & ends.keys():
            if ends[partition].is_in(self._topic_ids[partition[0]]):
                self._ends[partition] = ends[partition].offset

    def forget_deleted(self, topic_ids: Mapping[str, str]) -> None:
        """Drop the partitions of topics that are gone or made anew, and count their unread."""
        for partition in list(self.next):
            topic = partition[0]
            offset = self._delivered[partition]
            ours = Position(offset, self._topic_ids[topic])
            if topic not in topic_ids or not ours.is_in(topic_ids[topic]):
                end = self._ends.pop(partition, 0)
                self._count_missed(partition, offset, end, "their topic was deleted")
                del self.next[partition]
                self._confirmed.discard(partition)

    def _count_missed(self, partition: Partition, offset: int, until: int, cause: str) -> None:
        if (count := until - offset) > 0:
            self.missed += count
            topic, number = partition
            about = {"source": self._source, "topic": topic, "partition": number}
            log.warning(
                "source %s: %s alerts were never read: %s",
                *(self._source, f"{count:,}", cause),
                extra={"about": {**about, "offset": offset, "missed": count}},
            )
