"""The short form of validation/fuzz.py, in a process of its own so that a crash is a failure."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.needs import missing

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("checks", ["0", "1"], ids=["unchecked", "bounds checked"])
def test_each_mutated_message_is_a_packet_or_a_rejection(checks):
    if sys.platform != "linux":
        missing("the cap on memory needs Linux")
    run = subprocess.run(
        [sys.executable, "-m", "validation.fuzz", "--messages", "5000", "--seed", checks],
        cwd=ROOT,
        env=os.environ | {"NUMBA_BOUNDSCHECK": checks},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    result = json.loads(run.stdout)
    assert sum(result["outcomes"].values()) == 5000
    assert min(result["outcomes"]["ok"], result["outcomes"]["rejected"]) > 300
    assert result["limits_refused"] == 18
