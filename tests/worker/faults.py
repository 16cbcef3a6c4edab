"""Two workers, real Kafka and real PostgreSQL, under a seeded run of faults.

Each fault strikes while alerts are flowing. Once the workers have caught up, the packets that
it made them repeat are counted.
"""

import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import psycopg

from broker_module.alerts import minimal
from broker_module.alerts.decoder import Decoder
from broker_module.alerts.surveys import KNOWN
from broker_module.history.database import OBJECTS
from broker_module.history.reading import read_history
from broker_module.simulation.stream import simulate
from tests.worker.harness import Deployment, Registry, confluent

# The batches that each fault may repeat: one for each worker that it cuts off from its group.
FAULTS = {
    "kill_worker": 1,
    "pause_worker": 1,
    "restart_worker": 0,
    "rebalance": 0,
    "kill_broker": 2,
    "kill_cluster": 2,
    "rolling_restart": 0,
    "crash_database": 0,
    "restart_registry": 0,
}
_TRICKLE_SECONDS = 120  # at most; the rest is sent at once when the fault is over
_FIRST_SCHEMA_ID = 10_000
_ALERTS_A_SCHEMA = 100  # new ids keep coming, so that the registry is always needed


class Outcome(NamedTuple):
    repeats: list  # (fault, packets repeated)
    missing: int
    unexpected: int
    rejected: int
    called_missed: int  # alerts that a worker said had been removed unread
    objects: int
    differing_histories: int

    def breaches(self, batch_size):
        """Every way in which the delivery guarantee was broken."""
        names = ("missing", "unexpected", "rejected", "called_missed", "differing_histories")
        found = [(name, getattr(self, name)) for name in names if getattr(self, name)]
        return found + [each for each in self.repeats if each[1] > FAULTS[each[0]] * batch_size]


def plan(faults, count, seed):
    """`count` faults in a seeded order, each as often as the others."""
    chosen = [faults[number % len(faults)] for number in range(count)]
    random.Random(seed).shuffle(chosen)
    return chosen


def endure(folder, kafka, postgres, n_alerts, faults, *, seed, batch_size, consumer, say=print):
    messages, ids, schemas = _alerts(n_alerts, seed)
    with (
        Deployment(folder, kafka, partitions=6, forked=True) as deployment,
        Registry(schemas) as registry,
    ):
        registry.start()
        disturbed, calm = postgres.new_database(), postgres.new_database()
        deployment.reading["kafka"] = consumer
        deployment.settings.update(batch_size=batch_size, schemas={"registry_url": registry.url})
        deployment.settings["history"] = {"url": disturbed}
        trial = _Trial(deployment, postgres, registry, random.Random(seed))
        repeats, sent = [], 0
        for number, fault in enumerate(faults, 1):
            chunk = messages[sent : n_alerts * number // len(faults)]
            trial.strike(fault, chunk)
            sent += len(chunk)
            deployment.await_commit(sent, 900)
            surplus = kafka.count(deployment.packets) - sent
            repeats.append((fault, surplus - sum(count for _, count in repeats)))
            say(f"{sent:,} alerts; {fault} repeated {repeats[-1][1]}")
        for worker in trial.workers:
            worker.stop()
        delivered, rejected = deployment.delivered(), kafka.count(deployment.rejected)
        if late := sum(delivered.values()) - sent - sum(count for _, count in repeats):
            repeats.append(("restart_worker", late))

        deployment.reading["group"] += "-undisturbed"
        deployment.writing["topic"] += "-undisturbed"
        deployment.settings["history"] = {"url": calm}
        deployment.run_to_end()
    ours, theirs = _histories(disturbed), _histories(calm)
    differing = sum(ours.get(name) != theirs.get(name) for name in ours.keys() | theirs.keys())
    missing, unexpected = len(ids - delivered.keys()), len(delivered.keys() - ids)
    logs = [record for worker in deployment.workers for record in worker.records()]
    called_missed = sum(record.get("missed", 0) for record in logs if "offset" in record)
    return Outcome(repeats, missing, unexpected, rejected, called_missed, len(theirs), differing)


def _alerts(count, seed):
    """ZTF's in containers and Rubin's under schema ids, as the surveys send them."""
    simulated, rubin = iter(simulate(count, seed=seed)), minimal.schema(KNOWN["lsst"])
    messages, ids, schemas, decoder = [], set(), {}, Decoder()
    while chunk := list(itertools.islice(simulated, _ALERTS_A_SCHEMA)):
        decoded = decoder.decode([each.value for each in chunk])
        ids.update(decoded.alerts.heads["alert_id"].tolist())
        schema_id = _FIRST_SCHEMA_ID + len(schemas)
        schemas[schema_id] = rubin
        for index, (_, survey, value) in enumerate(chunk):
            messages.append(
                value if survey == "ztf" else confluent(schema_id, decoded.record(index))
            )
    assert len(ids) == count
    return messages, ids, schemas


def _histories(url):
    """Each object's light curve. The reports behind it are stored in the order that they came."""
    with psycopg.connect(url) as connection:
        names = [name for (name,) in connection.execute(f"SELECT name FROM {OBJECTS.name}")]
    return {name: read_history(url, name) for name in names}


class _Trial:
    def __init__(self, deployment, postgres, registry, rng):
        self.deployment, self.kafka = deployment, deployment.source
        self.postgres, self.registry, self.rng = postgres, registry, rng
        self.workers = [deployment.start(), deployment.start()]
        for worker in self.workers:
            worker.await_log("assigned")

    def strike(self, fault, messages):
        """Strike as the workers start on a burst, and keep alerts coming until it is over."""
        burst, over = len(messages) // 2, threading.Event()
        self.rng.shuffle(self.workers)

        def trickle():
            for message in messages[burst:]:
                over.wait(_TRICKLE_SECONDS / (len(messages) - burst))
                yield message

        self.deployment.send(messages[:burst])
        with ThreadPoolExecutor() as pool:
            feeding = pool.submit(self.deployment.send, trickle())
            time.sleep(self.rng.uniform(0, 0.15))
            try:
                getattr(self, fault)()
            finally:
                over.set()
            feeding.result()
        for worker in self.workers:
            assert worker.process.poll() is None, worker.text()

    def _join(self):
        worker = self.deployment.start()
        worker.await_log("assigned")
        return worker

    def kill_worker(self):
        self.workers[0].kill()
        self.workers[0] = self._join()

    def restart_worker(self):
        self.workers[0].stop()
        self.workers[0] = self._join()

    def pause_worker(self):
        """For so long that the group gives its partitions away."""
        paused, other = self.workers
        with paused.paused():
            times = [worker.text().count("assigned") + 1 for worker in self.workers]
            other.await_log("assigned", times[1])
        paused.await_log("assigned", times[0])

    def rebalance(self):
        self._join().stop()

    def kill_broker(self):
        self.rng.choice(self.kafka.nodes).stop(kill=True)
        self.kafka.start()

    def kill_cluster(self):
        self.kafka.stop(kill=True)
        self.kafka.start()

    def rolling_restart(self):
        """Each node in turn, once the one before has caught up, as in an upgrade."""
        for node in self.kafka.nodes:
            node.stop()
            self.kafka.start()

    def _interrupt(self, service, name):
        """Keep it down until a worker is waiting for it, or has had time to be."""
        service.stop()
        for _ in range(100):
            if any(worker.metric("rainbow_outage", service=name) for worker in self.workers):
                break
            time.sleep(0.1)
        service.start()

    def crash_database(self):
        self._interrupt(self.postgres, "history")

    def restart_registry(self):
        self._interrupt(self.registry, "registry")
