"""Real worker processes, a schema registry that can be switched off, and alerts to feed them."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import urllib.error
import urllib.request
import uuid
from collections import Counter
from contextlib import contextmanager, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from broker_module.alerts.decoder import Decoder
from broker_module.avro.containers import CONTAINER_MAGIC, SYNC_SIZE
from broker_module.cli import main
from broker_module.simulation.stream import simulate
from tests.kafka import free_ports, wait_for
from tests.worker.forking import Forked

COMMAND = str(Path(sys.executable).with_name("rainbow-broker"))
# So that the group forgets a dead worker in seconds.
IMPATIENT = {"session.timeout.ms": 6000, "heartbeat.interval.ms": 300}


def command(*arguments, env=None, **options):
    return subprocess.run(
        [COMMAND, *map(str, arguments)],
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=400,
        **options,
    )


def invoke(*arguments):
    """Run a command in this process."""
    return CliRunner().invoke(main, list(map(str, arguments)))


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}" = {toml(item)}' for key, item in value.items()) + "}"
    return json.dumps(value, default=str)


def write_settings(path, settings):
    path.write_text("".join(f"{key} = {toml(value)}\n" for key, value in settings.items()))
    return path


@cache
def alerts(count, seed=0):
    return [message.value for message in simulate(count, seed=seed)]


def ids_of_alerts(messages):
    return Counter(Decoder().decode(messages).alerts.heads["alert_id"].tolist())


def ids_of_packets(messages):
    """The alert ids in containers of packets, read without decoding the rest."""
    ids = Counter()
    for message in messages:
        value = message.value()
        assert value.startswith(CONTAINER_MAGIC)
        at = value.index(value[-SYNC_SIZE:]) + SYNC_SIZE
        for _ in ("count", "size", "alert_id"):
            bits = shift = 0
            while True:
                bits, shift, at = bits | (value[at] & 0x7F) << shift, shift + 7, at + 1
                if value[at - 1] < 0x80:
                    break
        ids[bits >> 1] += 1
    return ids


class Deployment:
    """Fresh topics and settings for them; change `settings` before `start`. A context manager.

    `forked` workers start sooner. Their memory is not that of a worker which a user starts.
    """

    def __init__(self, folder, source, output=None, partitions=1, forked=False, **topic_config):
        self.forked = forked
        self.folder, self.source, self.output = Path(folder), source, output or source
        name = uuid.uuid4().hex[:8]
        self.group, self.rejected = f"group-{name}", f"rejected-{name}"
        self.private = f"private-{name}"  # which the settings do not name
        self.alerts = source.topic(f"alerts-{name}", partitions)
        self.packets = self.output.topic(f"packets-{name}", partitions, **topic_config)
        self.reading = {"servers": source.servers, "topics": [self.alerts], "group": self.group}
        self.reading["refresh_seconds"] = 0.5
        self.writing = {"servers": self.output.servers, "topic": self.packets}
        self.writing["rejected_topic"] = self.rejected
        self.settings = {"sources": {"survey": self.reading}, "output": self.writing}
        self.settings["history"] = {"path": self.folder / f"history-{name}.sqlite"}
        self.workers = []

    def settings_file(self):
        return write_settings(self.folder / f"{uuid.uuid4().hex[:8]}.toml", self.settings)

    def start(self, *flags, verb="run", env=None):
        self.workers.append(WorkerProcess(verb, self.settings_file(), flags, self.forked, env))
        return self.workers[-1]

    def run_to_end(self, *flags):
        return self.start("--to-end", *flags).succeeded()

    def retry(self):
        return self.start(verb="retry").succeeded()

    def send(self, messages, keys=None):
        self.source.send(self.alerts, messages, keys)

    def committed(self):
        return self.source.committed(self.group, self.alerts)

    def await_commit(self, count, seconds=300):
        def reached():
            running = [worker for worker in self.workers if worker.process.poll() is None]
            assert running, self.workers[-1].text()
            return self.committed() >= count

        wait_for(reached, f"{count} commits; see the logs in {self.folder}", seconds)

    def delivered(self):
        return ids_of_packets(self.output.messages(self.packets))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.kill()


class WorkerProcess:
    def __init__(self, verb, settings_file, flags, forked, env=None):
        (self.port,) = free_ports(1)
        self.log = settings_file.with_suffix(".log")
        arguments = list(map(str, [verb, "-c", settings_file, "--port", self.port, *flags]))
        if forked:
            self.process = Forked(arguments, self.log)
            return
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [COMMAND, *arguments],
                stdout=log,
                stderr=log,
                cwd=settings_file.parent,
                env={**os.environ, **(env or {})},
            )

    def succeeded(self):
        assert self.process.wait(3000) == 0, self.text()
        return self

    def text(self):
        return self.log.read_text()

    def records(self):
        return [json.loads(line) for line in self.text().splitlines() if line.startswith("{")]

    def await_log(self, words, times=1):
        def said():
            running = self.process.poll() is None
            found = self.text().count(words) >= times
            assert found or running, self.text()
            return found

        wait_for(said, f"{words!r} in {self.log}", 300)

    def get(self, path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"http://127.0.0.1:{self.port}{path}", timeout=60) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read().decode()

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = [sample for family in families for sample in family.samples]
        wanted = [each for each in samples if labels.items() <= each.labels.items()]
        return sum(each.value for each in wanted if each.name == name)

    def await_ready(self, answer="ok"):
        """Until /ready gives this text."""

        def answered():
            assert self.process.poll() is None, self.text()
            with suppress(OSError):
                return self.get("/ready") == (200 if answer == "ok" else 503, f"{answer}\n")

        wait_for(answered, f"/ready to say {answer!r}; see {self.log}", 300)

    @contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def peak_bytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(re.search(r"VmHWM:\s+(\d+)", status)[1])

    def stop(self):
        self.process.terminate()
        assert self.process.wait(120) == 0, self.text()

    def kill(self):
        self.process.kill()
        self.process.wait()


class Registry:
    """Serves `schemas`, by id, on one port through any number of starts and stops."""

    def __init__(self, schemas):
        self.schemas, self.requests, self.server = schemas, [], None
        self.answering = threading.Event()  # while it is clear, requests hang
        self.answering.set()
        (self.port,) = free_ports(1)
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                registry.requests.append(int(self.path.rpartition("/")[2]))
                schema = registry.schemas.get(registry.requests[-1])
                registry.answering.wait()
                answer = {"schema": schema} if schema else {"error_code": 40403}
                if not self.path.startswith("/schemas/ids/"):
                    answer = {"error_code": 404}
                self.send_response(200 if "schema" in answer else 404)
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self.server.serve_forever, args=[0.05], daemon=True).start()

    def stop(self):
        self.answering.set()
        if self.server:
            self.server.shutdown()
            self.server.server_close()
            self.server = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


def confluent(schema_id, record):
    return b"\x00" + schema_id.to_bytes(4, "big") + bytes(record)
