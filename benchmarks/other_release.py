"""Another release's checkout, at work in a process of its own, so that it can be timed in turn."""

import os
import pickle
import subprocess
import sys

_SERVER = """
import pickle, sys, warnings
import broker_module as rb
from broker_module.cli.enrich import enrich

warnings.simplefilter("ignore")
names = {"rb": rb, "enrich": enrich}
while sys.stdin.buffer.peek(1):
    statement, values = pickle.load(sys.stdin.buffer)
    names.update(values)
    exec(statement, names)
    print("done", flush=True)
"""


class OtherRelease:
    """With no checkout, it has no jobs. A context manager."""

    def __init__(self, checkout):
        self._checkout = checkout
        self._process = None

    def jobs(self, statement, **values):
        """A list with a function that runs the statement there, on these values, `rb` and `enrich`.

        The values replace those of earlier jobs.
        """
        if not self._checkout:
            return []
        self._process = self._process or subprocess.Popen(
            [sys.executable, "-c", _SERVER],
            cwd=self._checkout,
            env=os.environ | environment_of(self._checkout),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._run("pass", values)
        return [lambda: self._run(statement, {})]

    def _run(self, statement, values):
        pickle.dump((statement, values), self._process.stdin)
        self._process.stdin.flush()
        assert self._process.stdout.readline() == b"done\n", f"{self._checkout} failed: {statement}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._process:
            self._process.communicate()


def environment_of(checkout):
    """What makes Python take the package from this checkout, on one thread."""
    return {"PYTHONPATH": str(checkout), "NUMBA_NUM_THREADS": "1"}
