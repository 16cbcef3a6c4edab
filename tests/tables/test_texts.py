"""Columns of text read in place give what Python's own strings do."""

import numpy as np
import pyarrow as pa
import pytest

from broker_module.tables.texts import MOST_DISTINCT, distinct, from_fixed_width, run_starts

# Of every length around a word's, alike but for one byte, and repeating within themselves.
TEXTS = ["", "é", "\0", "g\0"] + ["a" * n + end for n in range(26) for end in ("", "b")]
TEXTS += [f"{first}bcdefghijklmnopqrs" for first in "xy"]


def column(seed):
    rng = np.random.default_rng(seed)
    chosen = rng.choice(len(TEXTS), rng.integers(1, 9))
    runs = rng.choice(chosen, rng.integers(1, 30))
    lengths = rng.choice([1, 1, 2, 3, 31, 700], len(runs))
    return [TEXTS[k] for k in runs.repeat(lengths)]


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
def test_runs_and_distinct_texts_of_any_slice(kind):
    for seed in range(300):
        texts = column(seed)
        cut = seed % min(len(texts), 5)
        cells, texts = pa.array(texts, kind)[cut:], texts[cut:]
        changes = [row for row in range(1, len(texts)) if texts[row] != texts[row - 1]]
        assert run_starts(cells).tolist() == [0, *changes]
        firsts, places = distinct(cells)
        names = [texts[row] for row in firsts]
        assert names == list(dict.fromkeys(texts))
        assert [names[place] for place in places] == texts


def test_numpys_text_of_any_width_and_stride():
    for seed in range(50):
        texts = np.array(column(seed))[::2]
        firsts, places = distinct(texts)
        assert len(firsts) == len(set(texts))
        assert (texts[firsts][places] == texts).all()


def test_too_many_distinct_texts_are_left_to_the_caller():
    names = [str(number) for number in range(MOST_DISTINCT + 1)]
    assert distinct(pa.array(names[:-1]))[1].tolist() == list(range(MOST_DISTINCT))
    assert distinct(pa.array(names)) is None


@pytest.mark.parametrize("kind", ["U", "S"])
@pytest.mark.parametrize("n_names", [3, 2000])
def test_numpys_text_becomes_what_arrow_would_make_of_it(kind, n_names):
    rng = np.random.default_rng(0)
    texts = rng.integers(0, n_names, 3000).astype(kind).repeat(rng.integers(1, 5, 3000))
    assert from_fixed_width(texts).equals(pa.array(texts))
