"""The real command, serving on a free port."""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import platformdirs

from tests.kafka import wait_for

COMMAND = [sys.executable, "-c", "from broker_module.cli import main; main()"]


@contextmanager
def running(*arguments, cwd=None, **environment):
    """Yields a client of the page. On leaving, the command must stop cleanly when asked to."""
    with tempfile.NamedTemporaryFile() as log:
        said = Path(log.name).read_text
        process = subprocess.Popen(
            [*COMMAND, *map(str, arguments), "--port=0"],
            cwd=cwd,
            stdout=log,
            stderr=log,
            env={**os.environ, **environment},
        )

        def address():
            assert process.poll() is None, said()
            return re.search(r"http://\S+", said())

        try:
            with httpx.Client(
                base_url=wait_for(address, "the page")[0], timeout=120, trust_env=False
            ) as client:
                yield client
            process.terminate()
            assert process.wait(60) == 0, said()
            assert "Traceback" not in said(), said()
        finally:
            process.kill()
            process.wait()


def own_cache(folder):
    """The variables that put the default store in this folder, and keep the compiled kernels."""
    kernels = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("rainbow-broker")
    return {"XDG_CACHE_HOME": str(folder), "NUMBA_CACHE_DIR": kernels}


def listed(client, column="object_id", **query):
    answer = client.get("/api/targets", params={"filter": "all", **query})
    assert answer.status_code == 200, answer.text
    return [target[column] for target in answer.json()["targets"]]
