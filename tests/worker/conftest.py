import pytest

from tests.worker.harness import Deployment


@pytest.fixture
def deployment(kafka, tmp_path):
    with Deployment(tmp_path, kafka, forked=True) as deployment:
        yield deployment


@pytest.fixture
def two_clusters(kafka, second_kafka, tmp_path):
    with Deployment(tmp_path, kafka, second_kafka, forked=True) as deployment:
        yield deployment
