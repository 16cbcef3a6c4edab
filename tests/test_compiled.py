import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import broker_module as rb
from tests.fitting.curves import as_alerts, plus, supernova

CALLER = """
from broker_module import constant
from broker_module.compiled import kernel

@kernel
def answer():
    return constant.ANSWER
"""
ASK = "from broker_module.caller import answer; print(answer(), len(answer.stats.cache_hits))"


def python(code, cwd=None, **environment):
    command, environment = [sys.executable, "-Bc", code], {**os.environ, **environment}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    return done.stdout.strip(), done.stderr


@pytest.fixture
def ask(tmp_path):
    """Run a kernel that returns another module's constant: its answer, and its cache hits."""
    package = tmp_path / "broker_module"
    shutil.copytree(Path(rb.__file__).with_name("compiled"), package / "compiled")
    (package / "__init__.py").touch()
    (package / "caller.py").write_text(CALLER)

    def run(value, cache=tmp_path / "cache"):
        (package / "constant.py").write_text(f"ANSWER = {value}")
        return python(ASK, tmp_path, NUMBA_CACHE_DIR=str(cache))

    return run


def test_the_cache_follows_a_change_in_another_module(ask):
    assert [ask(1)[0], ask(1)[0], ask(2)[0]] == ["1 0", "1 1", "2 0"]


def test_without_a_writable_cache_kernels_compile_and_say_why(ask, tmp_path):
    (tmp_path / "file").touch()
    answer, said = ask(1, tmp_path / "file" / "cache")
    assert answer == "1 0"
    assert f"Cannot keep compiled code in {tmp_path / 'file' / 'cache'}" in said
    assert not list(tmp_path.rglob("*.nbi"))


def test_a_kernel_needs_no_source_file():
    assert python("from broker_module.compiled import kernel; print(kernel(lambda: 7)())")[0] == "7"


FIT = """
import json, broker_module as rb
from tests.test_compiled import answers
print(json.dumps(answers()))
"""


def answers():
    """The numbers of a few fits, which between them pass through every stage."""
    dirty = plus(as_alerts(supernova(step=3)), [-300, 20.5], [3e4, 3e5])
    results = [
        rb.fit(**dirty, redshift=0.05, ebv=0.1),
        rb.fit(**supernova(stop=3, step=2)),
        rb.fit(**supernova(step=4), model="doublexp+constant+planck_uv+baselines"),
    ]
    assert [result.status for result in results] == ["ok"] * 3
    table = {name: values[::-1] for name, values in dirty.items()}
    table["object_id"] = ["a supernova, in reverse"] * len(dirty["mjd"])
    rows = [*(result.to_dict() for result in results), *rb.fit_table(table).to_pylist()]
    return [{name: v for name, v in row.items() if isinstance(v, float)} for row in rows]


@pytest.mark.slow
def test_a_fit_is_the_same_with_the_compiler_off():
    printed, errors = python(FIT, Path(__file__).parents[1], NUMBA_DISABLE_JIT="1")
    assert printed, errors
    for interpreted, compiled in zip(json.loads(printed), answers()):
        for name, value in compiled.items():
            tolerance = {"abs": 1e-3} if "mjd" in name or name == "t0" else {"rel": 1e-4}
            assert interpreted[name] == pytest.approx(value, **tolerance), name


VECTORS = """
import numba, numpy as np
from broker_module.compiled.vectors import load, store

@numba.njit
def copy(table, source, target):
    store(table, (0, target), load(table, (1, source)))

for places in [(8, 8), (9, 0), (0, 9), (-1, 0)]:
    try:
        print(copy(np.zeros((3, 16)), *places))
    except IndexError:
        print("refused")
"""


def test_vectors_obey_bounds_checks():
    assert python(VECTORS, NUMBA_BOUNDSCHECK="1")[0].split() == ["None", *["refused"] * 3]


def test_a_models_tables_do_not_depend_on_the_number_of_threads():
    code = "import zlib, broker_module as rb; print(zlib.crc32(rb.Model().tables))"
    one, two = (python(code, OPENBLAS_NUM_THREADS=count)[0] for count in "12")
    assert int(one) == int(two)
