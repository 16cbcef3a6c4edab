"""What a test does when something that it needs is missing."""

import os

import pytest


def missing(reason):
    """Skip with the reason; in CI, where everything is installed, fail."""
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def kept_apart(data):
    """Files that `rainbow-broker data` fetches, and where they lie if the folder lacks them."""
    return {"babamul/ZTF26aauybpk.avro": data.parent / "cases" / "babamul_captured.avro"}
