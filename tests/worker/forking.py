"""Starting the command in a fraction of the usual time, which goes on imports and kernels.

One process loads those once, and forks for each command. Each is a process of its own, which can
be stopped and killed, and has its own log and exit status.
"""

import atexit
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from tests.kafka import wait_for


class Forked:
    """What the tests use of `subprocess.Popen`. All that the command prints goes to `log`."""

    def __init__(self, arguments, log):
        self._status = log.with_suffix(".status")
        log.touch()
        server = _server()
        print(json.dumps([arguments, str(log), str(self._status)]), file=server.stdin, flush=True)
        self.pid = int(server.stdout.readline())

    def poll(self):
        with suppress(FileNotFoundError, ValueError):
            return int(self._status.read_text())
        return None

    def wait(self, timeout=600):
        wait_for(lambda: self.poll() is not None, f"process {self.pid} to end", timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


@cache
def _server():
    server = subprocess.Popen(
        [sys.executable, "-c", f"import sys, {__name__} as m; sys.exit(m.serve())"],
        cwd=Path(__file__).parents[2],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    atexit.register(server.communicate)
    return server


def serve():
    """Fork for each line of standard input. Only the forks run the command."""
    from broker_module.cli import main
    from broker_module.pipeline import Pipeline
    from broker_module.settings.sections import Settings
    from broker_module.worker import endpoint, loop, processes  # noqa: F401

    cluster = {"servers": "127.0.0.1:1"}  # never connected to: librdkafka does not survive a fork
    settings = Settings(sources={"a": {**cluster, "topics": "a"}}, output=cluster)
    loop.Enricher(settings).warm_up(Pipeline(None))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in sys.stdin:
        if os.fork():
            continue
        arguments, log, status = json.loads(line)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        if pid := os.fork():  # this one stays to write down the exit status
            print(pid, flush=True)
            Path(status).write_text(str(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
            os._exit(0)
        os.chdir(Path(log).parent)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 1)
        os.dup2(1, 2)
        return main(arguments, "rainbow-broker")
    return 0
