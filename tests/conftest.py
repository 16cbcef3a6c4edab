import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.needs import kept_apart, missing

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

pytest_plugins = [
    # Kafka
    "tests.kafka",

    # PostgreSQL
    "tests.postgres",

    # Schema registry
    "tests.registry",
]  # fmt: skip

collect_ignore = ["hosts"]  # each needs its host's environment: see .ci/hosts


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="run the slow tests too, as CI does")


def data_folder():
    root = Path(__file__).parents[1]
    default = root / "data" if (root / "data").is_dir() else root.parent / "shared" / "data"
    return Path(os.environ.get("TEST_DATA", default))


def pytest_runtest_setup(item):
    wanted = item.config.getoption("--slow") or os.environ.get("CI")
    if item.get_closest_marker("slow") and not wanted:
        pytest.skip("slow: give --slow to run it")


@pytest.fixture(scope="session")
def data():
    """The folder of public alerts and light curves."""
    if not data_folder().is_dir():
        missing(f"no public data in {data_folder()}; run `rainbow-broker data`, or set TEST_DATA")
    return data_folder()


@pytest.fixture(scope="session")
def fetched(data):
    """Where a file that `rainbow-broker data` saves is. The maintainers keep one apart."""
    apart = kept_apart(data)
    return lambda name: data / name if (data / name).exists() else apart.get(name, data / name)
