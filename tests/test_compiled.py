import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import broker_module as rb
from broker_module.compiled.cache import VERSIONS_KEPT
from tests.fitting.curves import as_alerts, plus, supernova

CALLER = """
from broker_module.between import ANSWER
from broker_module.compiled import kernel

@kernel
def answer():
    return ANSWER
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
    (package / "between.py").write_text("from broker_module.constant import ANSWER")

    def run(value, cache=tmp_path / "cache", first=""):
        (package / "constant.py").write_text(f"ANSWER = {value}")
        return python(first + ASK, tmp_path, NUMBA_CACHE_DIR=str(cache))

    return run


def test_only_a_change_in_what_a_kernel_imports_compiles_it_again(ask, tmp_path):
    assert ask(1)[0] == "1 0"
    (tmp_path / "broker_module" / "command.py").write_text("print('no kernel uses this')")
    assert ask(1)[0] == "1 1"
    assert ask(2)[0] == "2 0"


def test_the_package_imports_itself_only_in_ways_that_the_cache_follows():
    for path in Path(rb.__file__).parent.rglob("*.py"):
        unfollowed = re.findall(r"^(?:import broker_module|from \.).*", path.read_text(), re.M)
        assert not unfollowed, path


def test_a_term_is_compiled_again_when_its_own_file_changes():
    cache = rb.Model().terms[0].compiled._cache
    assert "broker_module.model.bolometric" in cache.cache_path.name


@pytest.mark.parametrize("damage", ["emptied", "cut short", "one bit", "text"])
def test_a_damaged_file_costs_one_compilation(ask, tmp_path, damage):
    ask(1)
    [path] = (tmp_path / "cache").rglob("*.kernel")
    whole = path.read_bytes()
    middle = len(whole) // 2
    damaged = {
        "emptied": b"",
        "cut short": whole[:middle],
        "one bit": whole[:middle] + bytes([whole[middle] ^ 4]) + whole[middle + 1 :],
        "text": b"not a kernel",
    }
    path.write_bytes(damaged[damage])
    assert [ask(1)[0], ask(1)[0]] == ["1 0", "1 1"]


@pytest.mark.slow
def test_old_code_is_removed_and_nothing_else(ask, tmp_path):
    cache = tmp_path / "cache"
    earlier_release = cache / "0123456789abcdef" / "model" / "flux.evaluate-1.py311.nbi"
    users_own = cache / "fedcba9876543210" / "notes.txt"
    for path in (earlier_release, users_own):
        path.parent.mkdir(parents=True)
        path.touch()
    for folder in cache.iterdir():
        os.utime(folder, (0, 0))
    for value in range(VERSIONS_KEPT + 2):
        ask(value)
    assert len(list(cache.glob("broker_module.caller-*"))) == VERSIONS_KEPT
    assert ask(VERSIONS_KEPT + 1)[0].endswith(" 1")
    assert not earlier_release.exists()
    assert users_own.exists()


# A release that we have not tested, in which the private classes that we use have gone.
LATER_NUMBA = """
import sys, numba
numba.version_info = numba.version_info._replace(short=(0, 99))
sys.modules["broker_module.compiled.compilers"] = None
"""


def test_another_release_of_numba_compiles_and_caches(ask):
    assert [ask(1, first=LATER_NUMBA)[0] for _ in range(2)] == ["1 0", "1 1"]


def test_a_numba_whose_code_cannot_be_kept_still_runs(ask):
    answer, said = ask(1, first=LATER_NUMBA + "del numba.core.compiler.CompileResult._reduce\n")
    assert answer == "1 0"
    assert "every start compiles" in said


def test_without_a_writable_cache_kernels_compile_and_say_why(ask, tmp_path):
    (tmp_path / "file").touch()
    answer, said = ask(1, tmp_path / "file" / "cache")
    assert answer == "1 0"
    assert f"Cannot keep compiled code in {tmp_path / 'file' / 'cache'}" in said
    assert not list(tmp_path.rglob("*.kernel"))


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
@pytest.mark.parametrize("compiler", ["off", "stock"])
def test_a_fit_is_the_same_with_another_compiler(compiler, tmp_path):
    root = Path(__file__).parents[1]
    if compiler == "off":
        printed, errors = python(FIT, root, NUMBA_DISABLE_JIT="1")
    else:
        printed, errors = python(LATER_NUMBA + FIT, root, NUMBA_CACHE_DIR=str(tmp_path))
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
