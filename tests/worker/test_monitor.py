from broker_module.settings.sections import Settings
from broker_module.worker import monitor
from broker_module.worker.reports import Heartbeat, Upgrading


def monitor_of_two(monkeypatch):
    cluster, now = {"servers": "127.0.0.1:1"}, [0.0]
    monkeypatch.setattr(monitor, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    watcher = monitor.Monitor(
        Settings(sources={"a": {**cluster, "topics": "a"}}, output=cluster, workers=2)
    )
    return watcher, now


def test_health_fails_only_for_a_worker_that_has_gone_silent(monkeypatch):
    watcher, now = monitor_of_two(monkeypatch)
    watcher.note(0, Heartbeat({}, {}, {}, 0))
    assert (watcher.health_problems(), watcher.readiness_problems()) == ([], ["starting"])
    watcher.note(1, Heartbeat({"history": "it is down"}, {}, {}, 0))
    assert (watcher.health_problems(), watcher.readiness_problems()) == (
        [],
        ["waiting for history"],
    )
    now[0] += monitor.STUCK_SECONDS + 1
    watcher.note(1, Heartbeat({}, {}, {}, 0))
    assert watcher.health_problems() == watcher.readiness_problems() == ["worker 0 is stuck"]


def test_a_long_upgrade_of_the_history_is_healthy_but_not_ready(monkeypatch):
    watcher, now = monitor_of_two(monkeypatch)
    for _ in range(3):
        now[0] += monitor.STUCK_SECONDS - 1
        watcher.note(0, Upgrading(1, 10))
    assert (watcher.health_problems(), watcher.readiness_problems()) == ([], ["starting"])
