"""What librdkafka reports about a cluster, kept so that an error can name the cause."""

from __future__ import annotations

import json
import logging
import time
from typing import Any

from confluent_kafka import KafkaError

from broker_module.errors import RainbowError

REFUSALS = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED)
_STATISTICS_MS = 2000
_LOST_SECONDS = 8.0

log = logging.getLogger(__name__)


class ClusterError(RainbowError):
    """A cluster cannot be reached, or refuses something that trying again will not mend."""


class LostBrokersError(ClusterError):
    """A client has forgotten every broker's address, and only a new client can reconnect.

    librdkafka can do that when a cluster's last broker says, as it stops, that none is left.
    """


class ClientErrors:
    """librdkafka's error callback. It keeps the latest error that names a cause."""

    def __init__(self) -> None:
        self.latest: KafkaError | None = None
        self._addressless_since: float | None = None

    def callbacks(self) -> dict[str, Any]:
        """Settings for a long-lived client, whose polls may then raise `LostBrokersError`."""
        return {
            "error_cb": self,
            "stats_cb": self._check_addresses,
            "statistics.interval.ms": _STATISTICS_MS,
        }

    def _check_addresses(self, statistics: str) -> None:
        if _knows_an_address(json.loads(statistics)):
            self._addressless_since = None
        elif self._addressless_since is None:
            self._addressless_since = time.monotonic()
        elif time.monotonic() - self._addressless_since > _LOST_SECONDS:
            self._addressless_since = float("inf")  # so that closing the client does not raise
            raise LostBrokersError("the Kafka client has lost the addresses of its brokers")

    def __call__(self, error: KafkaError) -> None:
        log.debug("%s", error.str())
        vague = error.code() == KafkaError._ALL_BROKERS_DOWN
        if self.latest is None or not (vague or self.latest.fatal()):
            self.latest = error

    def __str__(self) -> str:
        return "no answer" if self.latest is None else self.latest.str()

    @property
    def login_refused(self) -> bool:
        return self.latest is not None and self.latest.code() == KafkaError._AUTHENTICATION

    def unreachable(self, servers: str) -> ClusterError:
        if self.login_refused:
            return ClusterError(f"{servers} refused the login: {self}")
        return ClusterError(f"cannot reach Kafka at {servers}: {self}")


def _knows_an_address(statistics: dict[str, Any]) -> bool:
    sources = {broker["source"] for broker in statistics["brokers"].values()}
    return not sources.isdisjoint({"configured", "learned"})
