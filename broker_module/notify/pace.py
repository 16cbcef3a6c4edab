"""When the next message to a service is due, and whether it is a digest. Times are in seconds."""

from __future__ import annotations

import math

from broker_module.notify.failures import Failure

GATHER = 1.0  # a lone source waits this long, in case it is the first of a burst
QUIET = 2.0  # a burst has ended when no source has come for this long
MINUTE = 60.0
MAX_PAUSE = 300.0  # between tries, unless the service asks for more
MAX_ASKED_PAUSE = 3600.0


class Pace:
    """More than `burst` waiting sources are a burst, and so are twice as many messages a minute."""

    def __init__(self, burst: int) -> None:
        self._burst = burst
        self._first_came: float | None = None  # of the sources that wait
        self._last_came = -math.inf
        self._sent: list[float] = []  # in the last minute
        self._retry_at = -math.inf
        self._pause = 0.0

    def source_came(self, now: float) -> None:
        """More sources wait."""
        self._last_came = now
        if self._first_came is None:
            self._first_came = now

    def sent(self, now: float, n_sources: int, n_left: int) -> None:
        """The service has taken a message about this many sources."""
        self._sent = [*self._sent_lately(now), now]
        self._pause = 0.0
        if not n_left:
            self._first_came = None
        elif n_sources > 1:
            self._first_came = now

    def failed(self, now: float, failure: Failure) -> float:
        """Returns the pause before the next try, which doubles from one second."""
        self._pause = min(max(2 * self._pause, 1.0), MAX_PAUSE)
        pause = max(self._pause, min(failure.retry_after, MAX_ASKED_PAUSE))
        self._retry_at = now + pause
        return pause

    def n_due(self, now: float, n_waiting: int, more_may_come: bool) -> int:
        """How many of the waiting sources go into a message now: none, one or all."""
        if now < self._retry_at or not n_waiting:
            return 0
        waited = math.inf
        if more_may_come and self._first_came is not None:
            waited = now - self._first_came
        if n_waiting > self._burst or len(self._sent_lately(now)) >= 2 * self._burst:
            has_ended = now - self._last_came >= QUIET
            return n_waiting if has_ended or waited >= MINUTE else 0
        return 1 if waited >= GATHER else 0

    def _sent_lately(self, now: float) -> list[float]:
        return [then for then in self._sent if now - then < MINUTE]
