"""From a list of targets to the services: what is news goes into each one's queue."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from typing import Any, Protocol

from broker_module.notify.courier import Courier
from broker_module.notify.links import Links
from broker_module.notify.notices import Notice
from broker_module.notify.state import Candidate, State

_AT_ONCE = 1000  # rows
_STOP_SECONDS = 5.0
_STEP_SECONDS = 0.05


class Listing(Protocol):
    """Some targets, best first. A row or a packet is costly, and is made only for news."""

    @property
    def candidates(self) -> Sequence[Candidate]: ...

    def rows(self, places: Sequence[int]) -> list[dict[str, Any]]:
        """For these places among the candidates, as `targets` lists them."""

    def packets(self, places: Sequence[int]) -> Sequence[dict[str, Any] | None]:
        """The packets that those rows come from."""


class Notifier:
    """A context manager, inside which the couriers deliver. Up to `burst` sources get pictures."""

    def __init__(self, state: State, couriers: Sequence[Courier], links: Links, burst: int) -> None:
        self.couriers = couriers
        self._state = state
        self._links = links
        self._burst = burst

    def __enter__(self) -> Notifier:
        for courier in self.couriers:
            courier.start()
        return self

    def __exit__(self, *_: object) -> None:
        for courier in self.couriers:
            courier.stop()
        deadline = time.monotonic() + _STOP_SECONDS
        for courier in self.couriers:
            courier.join(max(deadline - time.monotonic(), 0))

    def announce(self, listing: Listing) -> None:
        """Queue those of the targets that a service has not been promised."""
        candidates = listing.candidates
        news = {each: self._state.news(each.number, candidates) for each in self.couriers}
        told = [courier for courier, places in news.items() if places]
        drawn = {
            place
            for courier in told
            if courier.takes_files and len(news[courier]) <= self._burst
            for place in news[courier]
        }
        packets = dict(zip(sorted(drawn), listing.packets(sorted(drawn)))) if drawn else {}
        wanted = sorted(set().union(*news.values()))
        for start in range(0, len(wanted), _AT_ONCE):
            some = wanted[start : start + _AT_ONCE]
            notices = {
                place: Notice(row, self._links.of_source(row), packets.get(place))
                for place, row in zip(some, listing.rows(some))
            }
            for courier in told:
                own = [(candidates[at], notices[at]) for at in some if at in news[courier]]
                self._state.promise(courier.number, own)
        for courier in told:
            courier.sources_came()

    def check(self) -> None:
        """Raise what has ended a courier."""
        for courier in self.couriers:
            if courier.error:
                raise courier.error

    def finish(self, patience: float, stop: threading.Event) -> None:
        """Wait until every queue is empty, or none has moved for `patience` seconds."""
        for courier in self.couriers:
            courier.hurry()
        n_before = 0
        deadline = 0.0
        while n_waiting := sum(courier.n_waiting for courier in self.couriers):
            self.check()
            if n_waiting != n_before:
                n_before = n_waiting
                deadline = time.monotonic() + patience
            if stop.wait(_STEP_SECONDS) or time.monotonic() > deadline:
                return
