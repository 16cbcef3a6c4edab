"""One run of `notify`, on files or on a topic: its parts put together."""

from __future__ import annotations

import logging
import math
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from broker_module.notify import pictures
from broker_module.notify.courier import Courier
from broker_module.notify.following import Stream, keep_up
from broker_module.notify.links import Links
from broker_module.notify.messages import Composer
from broker_module.notify.notifier import Notifier
from broker_module.notify.services import Service, Terminal
from broker_module.notify.state import State, StateError
from broker_module.notify.stored import Query, StoreListing
from broker_module.targets import dates
from broker_module.targets.times import end_of_night
from broker_module.web import claims
from broker_module.web.store import Store, StoreOptions

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.25  # between two looks at the store, at least
_LOOKS_APART = 5  # times as long as a look takes, so that most of the time is left for reading


class Sending(NamedTuple):
    """How messages are to be sent."""

    services: Sequence[Service]
    state: Path | None  # None only in a dry run
    dry_run: bool
    burst: int
    attach: bool
    page: str | None


@contextmanager
def delivering(sending: Sending, query: Query) -> Iterator[Notifier]:
    """Claim the state file, and deliver what it holds and what is announced inside the block."""
    links = Links(sending.page, query.request)
    composer = Composer(links, sending.attach)
    with ExitStack() as stack:
        state = stack.enter_context(closing(State(sending.state, query.private, sending.dry_run)))
        if sending.state and not sending.dry_run:
            try:
                stack.enter_context(claims.claimed(sending.state))
            except claims.StoreInUseError:
                advice = "stop it, or give this one another --state"
                raise StateError(f"another `notify` is using {sending.state}: {advice}") from None
        numbers = state.enrol([(service.name, service.address) for service in sending.services])
        if sending.dry_run:
            number = numbers[0] if numbers else state.latest_service()
            couriers = [Courier(Terminal(), number, state, composer, sending.burst)]
        else:
            couriers = [
                Courier(service, number, state, composer, sending.burst)
                for service, number in zip(sending.services, numbers)
            ]
        yield stack.enter_context(Notifier(state, couriers, links, sending.burst))


def announce_topic(
    notifier: Notifier, sending: Sending, query: Query, stream: Stream, stop: threading.Event
) -> None:
    """Announce the topic's targets as they come, until `stop` or the stream's end."""
    until = min(dates.cutoff(query.at), end_of_night(query.request))
    # A store that has passed over the later packets is of no use to the next run.
    is_kept = math.isinf(until) and not sending.dry_run
    with _store(sending.state if is_kept else None, query) as store:
        listing = StoreListing(store, query)
        if any(courier.takes_files for courier in notifier.couriers) and not stream.to_end:
            pictures.warm_up()
        group = (stream.group or store.group) if is_kept else None
        log.info("Reading the topic %s", stream.cluster.topic)
        look_at = None
        for is_current in keep_up(store, stream._replace(group=group, until=until), stop):
            notifier.check()
            start = time.monotonic()
            if is_current and (look_at is None or start >= look_at):
                listing.look()
                took = time.monotonic() - start
                notifier.announce(listing)
                if look_at is None and not stream.to_end:
                    log.info("Up to date, and waiting for packets (Ctrl-C stops it)")
                look_at = time.monotonic() + max(_LOOK_SECONDS, _LOOKS_APART * took)


@contextmanager
def _store(state: Path | None, query: Query) -> Iterator[Store]:
    """Beside the state file, or else temporary. Private packets get a store of their own."""
    with ExitStack() as stack:
        if state:
            path = Path(f"{state}-{'private' if query.private else 'sources'}")
            path.touch(mode=0o600)
        else:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "sources")
        filters = [spec for spec in query.request.filter if spec != "all"]
        yield stack.enter_context(closing(Store(StoreOptions(path, filters, query.private))))
