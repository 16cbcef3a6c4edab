import pytest

from broker_module.history.store import open_store


@pytest.fixture(scope="session")
def reused_postgres_url(postgres):
    """Emptying one database is far quicker than making, and later removing, one for each test."""
    return postgres.new_database()


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    if request.param == "sqlite":
        return tmp_path / "history.db"
    import psycopg

    url = request.getfixturevalue("reused_postgres_url")
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return url


@pytest.fixture
def store(location):
    with open_store(location) as store:
        yield store
