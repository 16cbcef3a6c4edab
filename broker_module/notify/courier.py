"""A thread for each service, which empties its queue. One that hangs holds up no other."""

from __future__ import annotations

import logging
import threading
import time
from typing import TYPE_CHECKING

from broker_module.notify.messages import Composer
from broker_module.notify.pace import Pace
from broker_module.notify.state import State

if TYPE_CHECKING:
    from broker_module.notify.failures import Failure
    from broker_module.notify.services import Destination

log = logging.getLogger(__name__)

MAX_DIGEST = 10_000  # sources
_TRIES_WITH_FILE = 3
_STEP_SECONDS = 0.05


class Courier:
    """Delivers the queue of the service with this `number` in the state, from `start` on.

    `error` is what ended its thread, such as a state file that cannot be written.
    """

    def __init__(
        self, destination: Destination, number: int, state: State, composer: Composer, burst: int
    ) -> None:
        self.destination = destination
        self.number = number
        self.n_messages = 0
        self.n_sources = 0
        self.n_waiting = state.n_waiting(number)
        self.error: Exception | None = None
        self._state = state
        self._composer = composer
        self._pace = Pace(burst)
        self._lock = threading.Lock()  # for the pace and `n_waiting`
        self._more_may_come = True
        self._most = MAX_DIGEST
        self._tries_with_file = _TRIES_WITH_FILE  # left for the message in hand
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    @property
    def takes_files(self) -> bool:
        """Whether its messages carry pictures and tables."""
        return self._composer.attaches and self.destination.takes_files

    def start(self) -> None:
        """Begin with what an earlier run left."""
        self._thread.start()

    def sources_came(self) -> None:
        """Its queue has grown."""
        with self._lock:
            self.n_waiting = self._state.n_waiting(self.number)
            self._pace.source_came(time.monotonic())

    def hurry(self) -> None:
        """No more sources will come, so none need wait for others."""
        self._more_may_come = False

    def stop(self) -> None:
        """Begin no further message."""
        self._stop.set()

    def join(self, seconds: float) -> None:
        """After `stop`, give the message in hand this long."""
        self._thread.join(seconds)

    def _run(self) -> None:
        try:
            while not self._stop.is_set():
                with self._lock:
                    n_due = self._pace.n_due(time.monotonic(), self.n_waiting, self._more_may_come)
                if n_due:
                    self._deliver(min(n_due, self._most))
                else:
                    self._stop.wait(_STEP_SECONDS)
        except Exception as error:
            self.error = error

    def _deliver(self, count: int) -> None:
        destination = self.destination
        notices = self._state.waiting(self.number, count)
        # Some services take the text and then refuse the file. The text must not come for ever.
        with_file = self.takes_files and self._tries_with_file > 0
        message = self._composer.compose(
            list(notices.values()), destination.max_characters, with_file
        )
        if failure := destination.send(message):
            self._after_failure(failure, list(notices), message.file is not None)
            return
        self._state.delivered(list(notices))
        self._tries_with_file = _TRIES_WITH_FILE
        self.n_messages += 1
        self.n_sources += len(notices)
        is_public = all(notice.row["public"] for notice in notices.values())
        log.info("Told %s: %s", destination.label, message.title if is_public else "(private)")
        with self._lock:
            self.n_waiting = self._state.n_waiting(self.number)
            self._pace.sent(time.monotonic(), len(notices), self.n_waiting)
        if not self.n_waiting:
            self._most = MAX_DIGEST

    def _after_failure(self, failure: Failure, places: list[int], had_file: bool) -> None:
        """A message that the service objects to is made smaller, and then lets others go first."""
        if failure.objects_to_message:
            if had_file:
                self._tries_with_file = 0
            elif len(places) > 1:
                self._most = len(places) // 2
            else:
                self._state.put_last(places)
        elif not had_file:  # so the file was not the cause
            self._tries_with_file = _TRIES_WITH_FILE
        elif not failure.is_outage:
            self._tries_with_file -= 1
        with self._lock:
            pause = self._pace.failed(time.monotonic(), failure)
        log.warning(
            "Could not tell %s: %s. Trying again in %.0f s, with %d waiting",
            *(self.destination.label, failure.reason, pause, self.n_waiting),
        )
