"""What librdkafka reports about a cluster, kept so that an error can name the cause."""

from __future__ import annotations

import logging

from confluent_kafka import KafkaError

from broker_module.errors import RainbowError

REFUSALS = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED)

log = logging.getLogger(__name__)


class ClusterError(RainbowError):
    """A cluster cannot be reached, or refuses something that trying again will not mend."""


class Complaints:
    """librdkafka's error callback. It keeps the most telling of the latest errors."""

    def __init__(self) -> None:
        self.latest: KafkaError | None = None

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
