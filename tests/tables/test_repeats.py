"""Repeats that are found in a column's bytes are those of Python's own values."""

import numpy as np
import pyarrow as pa
import pytest

from broker_module.tables.formats.memory import as_column
from broker_module.tables.repeats import changes, repeats
from broker_module.tables.rows import Rows

# Of every length around a word's, alike but for one byte, and repeating within themselves.
TEXTS = ["", "é", "\0", "g\0"] + ["a" * n + end for n in range(26) for end in ("", "b")]
TEXTS += [f"{first}bcdefghijklmnopqrs" for first in "xy"]


def column(seed):
    rng = np.random.default_rng(seed)
    chosen = rng.choice(len(TEXTS), rng.integers(1, 9))
    runs = rng.choice(chosen, rng.integers(1, 30))
    lengths = rng.choice([1, 1, 2, 3, 31, 700], len(runs))
    return [TEXTS[k] for k in runs.repeat(lengths)]


def assert_labelled(cells, texts):
    labels, index = Rows.of(pa.table({"cells": cells})).labels("cells")
    assert labels == list(dict.fromkeys(texts))
    assert [labels[place] for place in index] == texts


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
def test_distinct_texts_of_any_slice(kind):
    for seed in range(300):
        texts = column(seed)
        cut = seed % min(len(texts), 5)
        assert_labelled(pa.array(texts, kind)[cut:], texts[cut:])
        assert_labelled(pa.array(texts, kind).dictionary_encode()[cut:], texts[cut:])


def test_more_texts_than_are_remembered_and_that_differ_only_in_the_middle():
    numbers = np.random.default_rng(0).integers(0, 5000, 20_000)
    texts = [f"the same {number:05} at both ends" for number in numbers]
    assert_labelled(pa.array(texts), texts)


@pytest.mark.parametrize("kind", ["i1", "u2", "i4", "i8", "u8"])
def test_integers_of_any_width(kind):
    rng = np.random.default_rng(0)
    values = rng.choice(np.frombuffer(rng.bytes(80), kind), 1000)
    assert_labelled(pa.array(values)[3:], list(map(str, values[3:].tolist())))


def test_nulls_and_surrounding_space_do_not_count():
    assert_labelled(pa.array([" a", None, "a ", ""] * 100), ["a", "", "a", ""] * 100)
    assert_labelled(pa.array([" a", "b", "a "] * 100), ["a", "b", "a"] * 100)


def test_numpys_text_of_any_width_and_stride():
    for seed in range(50):
        texts = np.array(column(seed))[::2]
        firsts, index = repeats(texts)
        assert len(firsts) < 30
        assert (texts[firsts][index] == texts).all()


@pytest.mark.parametrize("kind", ["U", "S"])
@pytest.mark.parametrize("n_names", [3, 2000])
def test_numpys_text_becomes_what_arrow_would_make_of_it(kind, n_names):
    rng = np.random.default_rng(0)
    texts = rng.integers(0, n_names, 3000).astype(kind).repeat(rng.integers(1, 5, 3000))
    assert as_column("texts", texts)[0].equals(pa.array(texts))


def test_changes_in_either_column():
    owners = np.array([0, 0, 0, 1, 1], np.int32)
    assert changes(owners, np.array([np.nan, np.nan, 1, 1, 1])).tolist() == [0, 2, 3]
    assert changes(owners[:0]).size == 0
