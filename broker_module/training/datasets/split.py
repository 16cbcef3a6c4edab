"""One split by object, the same in every set: it follows from the object's name."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable

import numpy as np

TEST_SHARE = 0.25
TUNE_SHARE = 0.12

# The tests and the docs quote these one by one: SN 2021rhu, ZTF18aaisqmw, the TDE ZTF20abfcszi,
# the three of the Hawaii Supernova Flows, and the lensed SN Zwicky.
_QUOTED = ("2021rhu", "2020acqt", "2020mot", "2019agl", "2019dwz", "2020aai", "2022qmx")
# The only real tests of the class `fast`, under every name
_FAST = ("2017gfo", "GRB170817A", "2018cow", "ZTF18abcfcoo", "2020xnd", "ZTF20acigmel")
ALWAYS_TEST = frozenset(_QUOTED + _FAST)


def draw_of(name: str) -> float:
    """A number from 0 to 1 that looks random, and is always the same for a name."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:6], "big") / 2**48


def held_out_half(names: Iterable[str]) -> frozenset[str]:
    """Half of `names`, taking first those that are test objects anyway."""
    ordered = sorted(set(names), key=draw_of)
    return frozenset(ordered[: (len(ordered) + 1) // 2])


def split_of(names: Iterable[str], held_out: Collection[str] = (), fold: int = 0) -> np.ndarray:
    """`train`, `tune` or `test` for each name; those in `held_out` are `test`.

    For cross-validation, each further `fold` takes the next share of the names for testing.
    """
    draws = np.array([0 if n in held_out or n in ALWAYS_TEST else draw_of(n) for n in names])
    draws = (draws - fold * TEST_SHARE) % 1
    return np.where(draws < TEST_SHARE, "test", np.where(draws > 1 - TUNE_SHARE, "tune", "train"))
