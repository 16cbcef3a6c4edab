"""Fink's own client, pointed at a local Kafka."""

import json
import uuid

from fink_client.consumer import AlertConsumer


def fink_consumer(kafka, topic, survey):
    # Given a key that is not a schema, the client would download one.
    assert all("fields" in json.loads(message.key()) for message in kafka.read(topic))
    config = {"bootstrap.servers": kafka.servers, "group.id": uuid.uuid4().hex}
    return AlertConsumer([topic], config, survey)
