from functools import cache

import pytest

from broker_module.training.datasets import load


@pytest.fixture(scope="package")
def public(data):
    """`public(name)` is one of the public sets."""
    return cache(lambda name: load(data, name))
