"""Who may see what. Each stored report and sighting belongs to a programme."""

from __future__ import annotations

from broker_module.alerts.batch import PUBLIC
from broker_module.compiled import step

# The store holds the first two numbers.
BROKERS_MATCH = 253  # a public sighting that is only a broker's match to another object's alert
UNKNOWN_PROGRAMME = 254  # ZTF's data from format 1, which may be anybody's. No alert sees it
EVERY_PROGRAMME = 255  # as the programme of a head: it may see all private data too


@step
def may_see(viewer: int, programme: int) -> bool:
    """The privacy rule: a programme sees public data and its own."""
    is_public = (programme == PUBLIC) | (programme == BROKERS_MATCH)
    return is_public | (programme == viewer) | (viewer == EVERY_PROGRAMME)
