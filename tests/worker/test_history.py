"""The worker's side of the history: expiry, memory, failover and private alerts."""

import sqlite3
import sys
import threading
from contextlib import closing

import numpy as np
import psycopg
import pytest

from broker_module.history import migration
from broker_module.history.database import OBJECTS
from broker_module.history.store import open_store
from broker_module.packets.reading import PacketReader
from broker_module.settings.loading import validated
from broker_module.settings.sections import Settings
from broker_module.worker.loop import Worker
from broker_module.worker.reports import Upgrading
from tests.alerts.samples import MJD, detection, ztf
from tests.history.helpers import DAY_ZERO, alert, batches, series
from tests.kafka import wait_for
from tests.worker.harness import Deployment, alerts, ids_of_alerts


def name(number):
    return "ZTF25a" + "".join(chr(ord("a") + int(digit)) for digit in f"{number:06}")


def alerts_on(day, numbers):
    """One of each of these sources, which lie well apart."""
    return [
        ztf(detection(day, candid=round(1e6 * (day + 1)) + n), name=name(n), ra=0.1 * n)
        for n in numbers
    ]


def packets(deployment, topic):
    reader = PacketReader()
    messages = deployment.output.messages(topic)
    return (reader.read(each.key(), each.value()) for each in messages)


def test_a_fast_clock_forgets_nothing_and_real_expiry_is_logged(deployment):
    deployment.send(alerts_on(0, range(10)))
    deployment.run_to_end()
    with closing(sqlite3.connect(deployment.settings["history"]["path"])) as database, database:
        database.execute(f"UPDATE {OBJECTS.name} SET written = written - 800")  # by the clock
    deployment.send(alerts_on(1, range(10, 15)))
    assert "forgot" not in deployment.run_to_end().text()

    deployment.send(alerts_on(800, range(15, 20)))
    worker = deployment.start()
    worker.await_log("expiry forgot 10 objects")
    wait_for(lambda: worker.metric("rainbow_expired_objects_total") == 10, "the metric")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("n_sources", "n_alerts", "n_points"), [(1, 500, 20_000), (1000, 1, 3000)])
@pytest.mark.slow
def test_long_histories_stay_under_700_megabytes(deployment, n_sources, n_alerts, n_points):
    days = np.linspace(-300, -1, n_points) + MJD - DAY_ZERO
    rows = series(days, flux=np.random.default_rng(0).normal(5000, 1000, n_points))
    with open_store(deployment.settings["history"]["path"]) as store:
        past = [alert(f"ztf:{name(n)}", days[-1], rows, ra=0.1 * n) for n in range(n_sources)]
        for batch in batches(past, 50):
            store.join(batch)
    for number in range(0, n_alerts, 100):
        days = range(number, min(number + 100, n_alerts))
        deployment.send([each for day in days for each in alerts_on(day / 100, range(n_sources))])
    deployment.forked = False
    worker = deployment.start()
    deployment.await_commit(n_sources * n_alerts, 900)
    assert deployment.output.count(deployment.packets) == n_sources * n_alerts
    assert len(next(packets(deployment, deployment.packets))["photometry"]["mjd"]) >= n_points
    assert worker.peak_bytes() < 700e6


@pytest.mark.slow
def test_a_database_that_turns_read_only_is_waited_out(kafka, postgres_url, tmp_path):
    alter = f"ALTER DATABASE {postgres_url.rpartition('/')[2]}"
    with (
        Deployment(tmp_path, kafka, partitions=4) as deployment,
        psycopg.connect(postgres_url, autocommit=True) as database,
    ):
        deployment.settings["history"] = {"url": postgres_url}
        deployment.send(alerts(300)[:100])
        pair = deployment.start("--workers", 2)
        deployment.await_commit(100)
        wait_for(lambda: pair.metric("rainbow_workers") == 2, "both workers")
        wait_for(lambda: pair.metric("rainbow_packets_total") == 100, "their counts, added up")

        database.execute(f"{alter} SET default_transaction_read_only = on")
        database.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
        deployment.send(alerts(300)[100:])
        deployment.reading["group"] += "-new"
        deployment.writing["topic"] += "-new"
        newcomer = deployment.start("--to-end")
        for worker in (pair, newcomer):
            worker.await_ready("waiting for history")

        database.execute(f"{alter} RESET default_transaction_read_only")
        assert newcomer.process.wait(300) == 0, newcomer.text()
        kafka.read(deployment.packets, at_least=300)
        pair.stop()
        assert deployment.delivered() == ids_of_alerts(alerts(300))


def test_a_public_packet_holds_nothing_of_a_private_alert(deployment):
    programmes = [1, 2, 1, 2]
    deployment.send([ztf(detection(day, programid=each)) for day, each in enumerate(programmes)])
    deployment.writing["private_topic"] = deployment.private
    deployment.run_to_end()
    found = [
        (each["public"], len(each["photometry"]["mjd"]))
        for topic in (deployment.packets, deployment.private)
        for each in packets(deployment, topic)
    ]
    assert found == [(True, 1), (True, 2), (False, 2), (False, 4)]


def test_a_stop_interrupts_the_upgrade_of_a_history(deployment, monkeypatch):
    def upgrade(_, progress):
        for done in range(10):
            if done == 2:
                stop.set()
            progress(done, 10)

    monkeypatch.setattr(migration, "prepare", upgrade)
    stop, reports = threading.Event(), []
    Worker(validated(Settings, deployment.settings), stop, reports.append).run()
    assert reports == [Upgrading(done, 10) for done in range(3)]
