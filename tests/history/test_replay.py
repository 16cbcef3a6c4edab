"""A replay onto a filled history gives the packets of the first run."""

import random

import pytest

from broker_module.alerts.decoder import Decoder
from broker_module.history.store import open_store
from broker_module.pipeline import Pipeline
from broker_module.simulation.stream import simulate


def packets(store, messages, size):
    pipeline, decoder = Pipeline(store), Decoder()
    found = {}
    for start in range(0, len(messages), size):
        for piece in pipeline.stream(decoder.decode(messages[start : start + size]).alerts):
            found.update(
                {each["alert_id"]: each | {"processed_at": None} for each in piece.to_pylist()}
            )
    return found


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_whatever_the_batch_size_and_order(location, seed):
    messages = [message.value for message in simulate(500, nights=90, seed=seed)]
    rng = random.Random(seed)
    with open_store(location) as store:
        first = packets(store, messages, rng.randint(2, 200))
        assert len(first) == len(messages)
        assert any(len(packet["matched_ids"]) > 1 for packet in first.values())
        assert packets(store, messages, len(messages)) == first
        assert packets(store, rng.sample(messages, len(messages)), rng.randint(5, 50)) == first
