import shutil
from contextlib import ExitStack, closing, contextmanager

import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient
from playwright.sync_api import expect, sync_playwright

from broker_module.cli import main
from broker_module.web.app import make_app
from broker_module.web.reader import PageOptions, StoreReader
from broker_module.web.store import Store, StoreOptions
from tests.needs import missing

_OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@contextmanager
def opening(folder):
    """Yields what opens the store, as at each start of the server, and gives it and a client."""
    with ExitStack() as stack:

        def start(page=None, **options):
            stack.close()
            chosen = StoreOptions(folder / "page.sqlite", **options)
            store = stack.enter_context(closing(Store(chosen)))
            reader = stack.enter_context(closing(StoreReader(chosen, page or PageOptions())))
            return store, TestClient(make_app(reader))

        yield start


@pytest.fixture
def opened(tmp_path):
    with opening(tmp_path) as start:
        yield start


@pytest.fixture(scope="session")
def real_packets(data, tmp_path_factory):
    """A file of the packets of ZTF's and Rubin's real alerts."""
    path = tmp_path_factory.mktemp("real") / "packets.parquet"
    folders = data / "ztf_alerts", data / "rubin_alerts"
    done = CliRunner().invoke(main, ["enrich", *map(str, folders), "-o", str(path)])
    assert done.exit_code == 0, done.output
    return path


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        missing("the page's tests need Chromium on the PATH")
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_OFFLINE)


@pytest.fixture
def page(browser):
    """A tab that must see no error, and ask nothing of another host."""
    with browser.new_context(viewport={"width": 1366, "height": 768}) as context:
        tab, errors = context.new_page(), []
        tab.set_default_timeout(120_000)
        tab.on(
            "console", lambda line: line.type in ("error", "warning") and errors.append(line.text)
        )
        tab.on("pageerror", errors.append)
        ours = ("http://127.0.0.1:", "data:", "blob:")
        tab.on("request", lambda asked: asked.url.startswith(ours) or errors.append(asked.url))
        tab.errors = errors
        yield tab
        assert errors == []
