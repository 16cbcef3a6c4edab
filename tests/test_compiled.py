import shutil
import subprocess
import sys
from pathlib import Path

import broker_module

CALLER = """
from broker_module.compiled import kernel
from broker_module.constant import ANSWER

@kernel
def answer():
    return ANSWER
"""


def test_the_cache_follows_a_change_in_an_imported_module(tmp_path, monkeypatch):
    package = tmp_path / "broker_module"
    package.mkdir()
    shutil.copytree(Path(broker_module.__file__).with_name("compiled"), package / "compiled")
    (package / "__init__.py").touch()
    (package / "caller.py").write_text(CALLER)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    code = "from broker_module.caller import answer; print(answer(), len(answer.stats.cache_hits))"

    def run(value):
        (package / "constant.py").write_text(f"ANSWER = {value}")
        return subprocess.check_output([sys.executable, "-Bc", code], cwd=tmp_path).split()

    assert [run(1), run(1), run(2)] == [[b"1", b"0"], [b"1", b"1"], [b"2", b"0"]]
