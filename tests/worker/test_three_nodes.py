"""Faults on a cluster of three nodes, with every partition on each."""

import pytest

from tests.worker.faults import FAULTS, endure, plan
from tests.worker.harness import Deployment, alerts, ids_of_alerts

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

# So that the group forgets a dead worker soon, but outlasts a change of its coordinator.
SHORT_SESSION = {"session.timeout.ms": 15_000, "heartbeat.interval.ms": 300}


def test_a_run_of_faults_loses_nothing_and_repeats_only_after_crashes(
    three_nodes, postgres, tmp_path
):
    chosen = [name for name in FAULTS if name != "kill_cluster"]
    faults = plan(chosen, len(chosen), seed=1)
    outcome = endure(
        tmp_path, three_nodes, postgres, 7000, faults, seed=1, batch_size=50, consumer=SHORT_SESSION
    )
    assert outcome.breaches(batch_size=50) == []
    assert outcome.objects > 200


def test_an_idle_worker_is_ready_with_two_nodes_of_three_but_not_with_one(
    three_nodes, kafka, tmp_path
):
    with (
        Deployment(tmp_path, three_nodes, kafka, forked=True) as reading,
        Deployment(tmp_path, kafka, three_nodes, forked=True) as writing,
    ):
        reader, writer = reading.start(), writing.start()
        for worker in (reader, writer):
            worker.await_log("assigned")
        try:
            three_nodes.nodes[0].stop()
            for deployment, worker in ((reading, reader), (writing, writer)):
                deployment.send(alerts(100)[:50])
                deployment.await_commit(50)
                worker.await_ready()
            three_nodes.nodes[1].stop(kill=True)
            reader.await_ready("waiting for source survey")
            writer.await_ready("waiting for output")
            assert reader.get("/health") == writer.get("/health") == (200, "ok\n")
        finally:
            three_nodes.start()
        for deployment, worker in ((reading, reader), (writing, writer)):
            deployment.send(alerts(100)[50:])
            deployment.await_commit(100)
            worker.await_ready()
            assert deployment.delivered() == ids_of_alerts(alerts(100))
