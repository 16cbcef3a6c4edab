"""These tests need a host's own software, and run only when named: see `.ci/hosts`."""

import pytest
from click.testing import CliRunner

from broker_module.cli import main


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """A folder with `ztf.avro` and `lsst.avro`: no public Rubin alert is about to peak."""
    folder = tmp_path_factory.mktemp("simulated") / "alerts"
    done = CliRunner().invoke(main, ["simulate", "-o", str(folder), "--alerts", "300"])
    assert done.exit_code == 0, done.output
    return folder
