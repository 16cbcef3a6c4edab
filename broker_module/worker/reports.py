"""What a worker reports to the process that runs it."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple, Union

# Upper edges, in seconds, of the bins of the time from a message's timestamp to its delivery.
LATENCY_EDGES = (0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0, 300.0, 3600.0, float("inf"))
PACKET = "packet"
REJECTION = "rejection"


class Delivered(NamedTuple):
    """A batch has been confirmed."""

    source: str
    statuses: Counter[str]  # of the public packets
    rejected: int  # public messages
    private: Counter[str]  # the other packets and rejections, by PACKET or REJECTION
    bad_rows: int
    routed: Counter[str]  # by filter topic, as are the errors
    filter_errors: Counter[str]
    latency_counts: list[int]
    latency_sum: float
    seconds: float
    last: dict[str, object]  # the place of its last message, or its last public alert


class Heartbeat(NamedTuple):
    """Sent every second while the worker's loop runs."""

    outages: dict[str, str]  # what it is waiting for, and why
    lags: dict[str, int]  # by source
    missed: dict[str, int]  # alerts removed unread since the last heartbeat, by source
    expired: int  # objects that the history has forgotten since then


class Upgrading(NamedTuple):
    """The worker is still starting, as the history is being upgraded or the galaxies indexed."""

    done: int
    total: int


class Leaving(NamedTuple):
    """The worker holds no batch, and has only to leave its groups."""


class Failed(NamedTuple):
    """The worker has stopped."""

    reason: str


Report = Union[Delivered, Heartbeat, Upgrading, Leaving, Failed]
