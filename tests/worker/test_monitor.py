import psycopg

from broker_module.settings.sections import Settings
from broker_module.worker import monitor
from broker_module.worker.reports import Heartbeat
from tests.kafka import wait_for
from tests.worker.harness import alerts


def test_health_fails_only_for_a_worker_that_has_gone_silent(monkeypatch):
    cluster, now = {"servers": "127.0.0.1:1"}, [0.0]
    monkeypatch.setattr(monitor, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    watcher = monitor.Monitor(
        Settings(sources={"a": {**cluster, "topics": "a"}}, output=cluster, workers=2)
    )
    watcher.note(0, Heartbeat({}, {}, 0))
    assert (watcher.health_problems(), watcher.readiness_problems()) == ([], ["starting"])
    watcher.note(1, Heartbeat({"history": "it is down"}, {}, 0))
    assert (watcher.health_problems(), watcher.readiness_problems()) == (
        [],
        ["waiting for history"],
    )
    now[0] += monitor.STUCK_SECONDS + 1
    watcher.note(1, Heartbeat({}, {}, 0))
    assert watcher.health_problems() == watcher.readiness_problems() == ["worker 0 is stuck"]


def test_an_idle_worker_expires_old_objects(deployment, postgres_url):
    deployment.settings["history"] = {"url": postgres_url, "expiry_days": 30}
    deployment.send(alerts(300))
    deployment.run_to_end()
    with psycopg.connect(postgres_url, autocommit=True) as database:
        ageing = "UPDATE rainbow_objects SET written = written - %s WHERE name LIKE %s"
        old = database.execute(ageing, [32, "ztf:%"]).rowcount
        recent = database.execute(ageing, [28, "lsst:%"]).rowcount
        worker = deployment.start()
        worker.await_log("assigned")
        wait_for(lambda: worker.metric("rainbow_expired_objects_total") == old > 0, "expiry")
        assert database.execute("SELECT count(*) FROM rainbow_objects").fetchone() == (recent,)
