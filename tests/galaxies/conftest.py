import pytest


@pytest.fixture(autouse=True)
def indexes(tmp_path, monkeypatch):
    """The folder of this test's indexes, which would otherwise pile up in the user's cache."""
    monkeypatch.setattr("broker_module.galaxies.cache.cache_folder", lambda: tmp_path / "cache")
    return tmp_path / "cache" / "galaxies"
