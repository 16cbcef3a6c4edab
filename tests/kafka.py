"""Apache Kafka for the tests: KRaft nodes on loopback, which can be stopped and started.

A lone node runs in a container where Docker runs, and otherwise on the local Java, from jars that
Maven fetches once into the user's cache folder. Both are given the same properties file.
"""

import fcntl
import os
import secrets
import shutil
import signal
import socket
import subprocess
import time
import uuid
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import platformdirs
import pytest
from confluent_kafka import (
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic

from tests.needs import missing

VERSION = "4.1.0"
USERNAME, PASSWORD = "astronomer", "correct-horse-battery"
MAX_MESSAGE_BYTES = 40 * 2**20
QUIET = {"log_level": 0}
JAVA = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]

POM = f"""<project><modelVersion>4.0.0</modelVersion>
<groupId>tests</groupId><artifactId>kafka</artifactId><version>1</version><dependencies>
<dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
<version>{VERSION}</version></dependency>
<dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId>
<version>1.7.36</version></dependency>
</dependencies></project>"""


# Below the ports that the system gives to clients, which could take one while its server is down.
_PORTS = range(15_000, 32_000)
_claims = []


def free_ports(count):
    """Ports that no other process of tests is given for as long as this one lives.

    Each is claimed by holding the UDP port of the same number, which leaves it free for TCP.
    """
    ports = []
    while len(ports) < count:
        address = "127.0.0.1", secrets.choice(_PORTS)
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(address)
            socket.create_server(address).close()
        except OSError:
            claim.close()
        else:
            _claims.append(claim)
            ports.append(address[1])
    return ports


def wait_for(condition, what, seconds=180):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting for {what}"
        time.sleep(0.05)
    return value


def jars():
    cache = platformdirs.user_cache_path("rainbow-broker-tests", ensure_exists=True)
    folder = cache / f"kafka-{VERSION}"
    with (cache / "kafka.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # so that of several processes, one fetches them
        if folder.is_dir():
            return folder
        if not shutil.which("mvn"):
            missing("Apache Kafka needs Docker, or Java 17 and Maven")
        project = cache / uuid.uuid4().hex
        project.mkdir()
        (project / "pom.xml").write_text(POM)
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
        command = ["mvn", "-q", "-B", goal]
        done = subprocess.run(command, cwd=project, capture_output=True, text=True)
        if done.returncode == 0:
            (project / "target" / "dependency").rename(folder)
        shutil.rmtree(project)
        if done.returncode:
            missing(f"Maven could not fetch Apache Kafka: {done.stdout[:500]}")
    return folder


def docker_runs():
    if not (os.environ.get("DOCKER_HOST") or Path("/var/run/docker.sock").exists()):
        return False
    return (
        shutil.which("docker")
        and not subprocess.run(["docker", "info"], capture_output=True).returncode
    )


def _total(ask):
    """The sum of the offsets that `ask()` gives, once each partition has a leader to answer."""

    def answer():
        with suppress(KafkaException):
            partitions = ask()
            return not any(each.error for each in partitions) and partitions

    return sum(max(each.offset, 0) for each in wait_for(answer, "offsets"))


class _Process:
    def __init__(self, folder, ports):
        if not shutil.which("java"):
            missing("Apache Kafka needs Docker, or Java 17 and Maven")
        self.folder, self.classpath = folder, f"{jars()}/*"

    def start(self, script):
        with (self.folder / "kafka.log").open("a") as log:
            environment = {**os.environ, "CLASSPATH": self.classpath}
            self.process = subprocess.Popen(
                ["sh", "-c", script], env=environment, stdout=log, stderr=log
            )

    def stop(self, kill):
        self.process.kill() if kill else self.process.terminate()
        self.process.wait()

    def signal(self, name):
        self.process.send_signal(getattr(signal, name))


class _Container:
    def __init__(self, folder, ports):
        self.folder, self.ports = str(folder), ports

    def start(self, script):
        from testcontainers.core.container import DockerContainer

        self.container = DockerContainer(f"apache/kafka:{VERSION}", user=str(os.getuid()))
        self.container.with_env("CLASSPATH", "/opt/kafka/libs/*")
        self.container.with_volume_mapping(self.folder, self.folder, "rw")
        for port in self.ports:
            self.container.with_bind_ports(port, ("127.0.0.1", port))
        self.container.with_command(["sh", "-c", script]).start()

    def stop(self, kill):
        if not kill:
            self.container.get_wrapped_container().stop(timeout=60)
        self.container.stop()

    def signal(self, name):
        container = self.container.get_wrapped_container()
        container.pause() if name == "SIGSTOP" else container.unpause()


class Node:
    """One server, broker and controller at once. `configure` it once its peers have their ports."""

    def __init__(self, folder, number, ports, host):
        self.folder, self.number, self.running = folder, number, False
        self.folder.mkdir(parents=True, exist_ok=True)
        self.certificate = self.folder / "certificate.pem"
        self.ports = dict(zip(["PLAIN", "SCRAM", "TLS", "CONTROLLER"], ports))
        self.host = host(self.folder, ports)

    def configure(self, nodes):
        interface = "0.0.0.0" if isinstance(self.host, _Container) else "127.0.0.1"
        voters = ",".join(f"{each.number}@127.0.0.1:{each.ports['CONTROLLER']}" for each in nodes)
        key = self.folder / "key.pem"
        request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext"
        names = "subjectAltName=IP:127.0.0.1"
        subprocess.run(
            ["openssl", *request.split(), names, "-keyout", key, "-out", self.certificate],
            check=True,
            capture_output=True,
        )
        key.write_text(key.read_text() + self.certificate.read_text())
        scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        (self.folder / "server.properties").write_text(f"""
process.roles=broker,controller
node.id={self.number}
controller.quorum.voters={voters}
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAIN
listeners={",".join(f"{name}://{interface}:{port}" for name, port in self.ports.items())}
advertised.listeners={",".join(f"{name}://127.0.0.1:{port}" for name, port in self.ports.items())}
listener.security.protocol.map=PLAIN:PLAINTEXT,SCRAM:SASL_PLAINTEXT,TLS:SASL_SSL,CONTROLLER:PLAINTEXT
sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.scram.scram-sha-512.sasl.jaas.config={scram}
listener.name.tls.scram-sha-512.sasl.jaas.config={scram}
ssl.keystore.type=PEM
ssl.keystore.location={key}
log.dirs={self.folder}/data
log.cleaner.enable=false
log.retention.check.interval.ms=5000
log.index.size.max.bytes=1048576
message.max.bytes={MAX_MESSAGE_BYTES}
default.replication.factor={len(nodes)}
min.insync.replicas={len(nodes) // 2 + 1}
offsets.topic.replication.factor={len(nodes)}
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
broker.session.timeout.ms=6000
broker.heartbeat.interval.ms=500
""")

    def start(self, cluster_id):
        java, properties = " ".join(JAVA), self.folder / "server.properties"
        script = f"exec {java} kafka.Kafka {properties}"
        if not (self.folder / "data").exists():
            script = (
                f"{java} kafka.tools.StorageTool format -t {cluster_id} -c {properties}"
                f" --add-scram 'SCRAM-SHA-512=[name={USERNAME},password={PASSWORD}]' && {script}"
            )
        self.host.start(script)
        self.running = True

    def stop(self, kill=False):
        if self.running:
            self.running = False
            self.host.stop(kill)


class Cluster:
    """A cluster in `folder`, as a context manager. Each node holds a replica of every partition.

    `servers` are its plain listeners. `scram_servers` want SCRAM-SHA-512 with USERNAME and
    PASSWORD, as Rubin's do; `tls_servers` want the same over TLS, trusting `certificate`.
    """

    def __init__(self, folder, nodes=1):
        self.folder, self._id = Path(folder), f"{uuid.uuid4().hex[:21]}A"
        # Containers could not reach each other at the loopback addresses that they advertise.
        host = _Container if nodes == 1 and docker_runs() else _Process
        ports = free_ports(4 * nodes)
        self.nodes = [
            Node(self.folder / f"node-{number + 1}", number + 1, ports[number::nodes], host)
            for number in range(nodes)
        ]
        for node in self.nodes:
            node.configure(self.nodes)
        self.certificate = self.nodes[0].certificate
        self.servers, self.scram_servers, self.tls_servers = (
            ",".join(f"127.0.0.1:{node.ports[listener]}" for node in self.nodes)
            for listener in ("PLAIN", "SCRAM", "TLS")
        )

    def start(self):
        """Start the nodes that are down, and wait until every replica has caught up."""
        for node in self.nodes:
            if not node.running:
                node.start(self._id)

        def whole():
            metadata = self._metadata()
            partitions = [
                p for topic in metadata.topics.values() for p in topic.partitions.values()
            ]
            in_sync = all(len(each.isrs) == len(each.replicas) for each in partitions)
            return len(metadata.brokers) == len(self.nodes) and in_sync

        wait_for(whole, f"every node; see the logs in {self.folder}", 600)

    @property
    def admin(self):
        """A new client each time: one that saw the broker fenced may never look for it again."""
        self._admin = AdminClient({"bootstrap.servers": self.servers, **QUIET})
        return self._admin

    def _metadata(self):
        """The cluster's, once its broker is up and not fenced."""

        def answer():
            with suppress(KafkaException):
                metadata = self.admin.list_topics(timeout=2)
                return metadata.brokers and metadata

        return wait_for(answer, f"Kafka; see the logs in {self.folder}", 600)

    def stop(self, kill=False):
        for node in self.nodes:
            node.stop(kill)

    @contextmanager
    def frozen(self):
        """Inside, connections stay open but nothing is answered."""
        for node in self.nodes:
            node.host.signal("SIGSTOP")
        try:
            yield
        finally:
            for node in self.nodes:
                node.host.signal("SIGCONT")

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop(kill=True)
            raise
        return self

    def __exit__(self, *_):
        self.stop(kill=True)
        for node in self.nodes:
            shutil.rmtree(node.folder / "data", ignore_errors=True)

    def topic(self, name=None, partitions=1, **config):
        """Create a topic, by default under a new name, and return the name."""
        name = name or f"topic-{uuid.uuid4().hex[:12]}"
        config = {key.replace("_", "."): str(value) for key, value in config.items()}
        wanted = NewTopic(name, partitions, len(self.nodes), config=config)

        def created():
            try:
                self.admin.create_topics([wanted], request_timeout=10)[name].result()
            except KafkaException as error:
                # After a freeze, the broker is fenced until its next heartbeat.
                return error.args[0].code() == KafkaError.TOPIC_ALREADY_EXISTS
            return True

        wait_for(created, f"a broker to take {name}")
        wait_for(lambda: name in self._metadata().topics, name)
        return name

    def delete(self, topic):
        self.admin.delete_topics([topic], request_timeout=60)[topic].result()
        wait_for(lambda: topic not in self._metadata().topics, f"the end of {topic}")

    def remove_oldest(self, topic, count, partition=0):
        """Remove a partition's messages before this offset, as retention does."""
        asked = [TopicPartition(topic, partition, count)]
        for answer in self.admin.delete_records(asked, request_timeout=60).values():
            answer.result()

    def send(self, topic, values, keys=None):
        """Write the values, spread in turn over the partitions, and wait until they are safe."""
        failures = []
        producer = Producer(
            {
                "bootstrap.servers": self.servers,
                "message.max.bytes": MAX_MESSAGE_BYTES,
                "enable.idempotence": True,
                "message.timeout.ms": 0,
                "queue.buffering.max.messages": 10_000_000,
                "on_delivery": lambda error, _: error and failures.append(error),
                **QUIET,
            }
        )

        def metadata():
            with suppress(KafkaException):  # the broker may be restarting
                return producer.list_topics(topic, timeout=5).topics.get(topic)

        count = len(wait_for(metadata, topic).partitions) or 1
        for index, value in enumerate(values):
            producer.produce(topic, value, keys[index] if keys else None, index % count)
            if index % 1000 == 999:  # full-size alerts would overflow the queue
                producer.flush(60)
        assert producer.flush(600) == 0
        assert not failures

    def _partitions(self, topic):
        found = self._metadata().topics.get(topic)
        numbers = sorted(found.partitions) if found else []
        return [TopicPartition(topic, number) for number in numbers]

    def _consumer(self, group):
        settings = {"group.id": group, "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        settings["auto.offset.reset"] = "earliest"
        return closing(Consumer({"bootstrap.servers": self.servers, **settings, **QUIET}))

    def count(self, topic):
        """How many messages have been written to the topic."""
        ends = [
            TopicPartition(topic, each.partition, OFFSET_END) for each in self._partitions(topic)
        ]
        with self._consumer("reader") as consumer:
            return _total(partial(consumer.offsets_for_times, ends, 60)) if ends else 0

    def stored_bytes(self, topic):
        """The size of one replica of the topic on disk."""
        return sum(log.stat().st_size for log in self.nodes[0].folder.glob(f"data/{topic}-*/*.log"))

    def committed(self, group, topic):
        """How many of the topic's messages the group has committed."""
        with self._consumer(group) as consumer:
            return _total(partial(consumer.committed, self._partitions(topic), 60))

    def messages(self, topic):
        """Yield every message now in the topic."""
        left = self.count(topic)
        with self._consumer("reader") as consumer:
            consumer.assign(self._partitions(topic))
            while left > 0:
                batch = wait_for(partial(consumer.consume, min(left, 1000), 1), topic)
                left -= len(batch)
                yield from batch

    def read(self, topic, at_least=0):
        """Every message in the topic, once there are `at_least` that many."""
        wait_for(lambda: self.count(topic) >= at_least, f"{at_least} messages in {topic}")
        return list(self.messages(topic))


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """A running cluster. A test that stops it starts it again."""
    with Cluster(tmp_path_factory.mktemp("kafka")) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def second_kafka(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("second-kafka")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def three_nodes(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("three-nodes"), nodes=3) as cluster:
        yield cluster
