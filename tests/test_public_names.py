import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import broker_module as rb

ROOT = Path(__file__).parents[1]


def test_every_public_name_loads_and_is_documented():
    assert set(rb.__all__) == {*rb._HOMES, "InputError", "RainbowError", "__version__"}
    assert [name for name in rb._HOMES if not getattr(rb, name).__doc__] == []


def test_the_reference_page_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "reference.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), (
        "run scripts/reference.py"
    )


@pytest.mark.slow
def test_a_type_checker_sees_the_public_names_and_their_fields(tmp_path):
    expressions = [f"rb.{name}" for name in rb.__all__]
    expressions += ["result.p_ia", "packet.photometry.mjd", "packet.alert_id"]
    program = [
        "import broker_module as rb",
        "result = rb.fit([1.0], [1.0], [1.0], 'ztf_g')",
        "packet = next(iter(rb.subscribe('localhost', 'rainbow')))",
        *(f"reveal_type({expression})" for expression in expressions),
    ]
    (tmp_path / "user.py").write_text("\n".join(program))
    command = [sys.executable, "-m", "mypy", tmp_path / "user.py"]
    checked = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
    types = [line.split('"')[1] for line in checked.stdout.splitlines() if "Revealed" in line]
    assert len(types) == len(expressions)
    assert "Any" not in types
    assert [kind.replace("builtins.", "") for kind in types[-3:]] == [
        "float | None",
        "list[float]",
        "int",
    ]
