import pytest

from broker_module.history.store import open_store


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    if request.param == "sqlite":
        return tmp_path / "history.db"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def store(location):
    with open_store(location) as store:
        yield store
