import pytest

from broker_module.notify import pace
from broker_module.settings.loading import URLS_VARIABLE
from tests.notify.receivers import Webhook
from tests.targets.packets import written
from tests.worker.harness import invoke


@pytest.fixture(autouse=True)
def no_urls_of_the_testers(monkeypatch):
    monkeypatch.delenv(URLS_VARIABLE, raising=False)


@pytest.fixture
def webhook():
    with Webhook() as webhook:
        yield webhook


@pytest.fixture
def short_pauses(monkeypatch):
    monkeypatch.setattr(pace, "MAX_PAUSE", 0.02)


@pytest.fixture
def notify(tmp_path):
    """Run the command on a file of these packets, always with the same state."""

    def run(packets, *options, status=0, attach=False):
        path = written(tmp_path / "packets.parquet", *packets)
        flags = [] if attach else ["--no-attachments"]
        result = invoke("notify", path, "--state", tmp_path / "state", *flags, *options)
        assert result.exit_code == status, (result.output, result.exception)
        return result.output

    return run
