import numba
import numpy as np

from broker_module.compiled import vectors


@numba.njit
def _exp(x, out):
    for i in range(0, len(x), vectors.WIDTH):
        vectors.store(out, i, vectors.exp(vectors.load(x, i)))


@numba.njit
def _mixed(x):
    a, b = vectors.load(x, (0, 0)), vectors.load(x, (1, 0))
    return vectors.total(vectors.if_above(a, b, 2 * a - b, -vectors.sqrt(b) / 3)), vectors.product(
        1 + a
    )


def test_exp_matches_numpy_saturates_and_keeps_nan():
    x = np.r_[np.random.default_rng(0).uniform(-300, 300, 4091), 0, 1e9, -1e9, np.inf, np.nan]
    out = np.empty_like(x)
    _exp(x, out)
    np.testing.assert_allclose(out, np.exp(x.clip(-300, 300)), rtol=1e-12)


def test_arithmetic_matches_numpy():
    a, b = x = np.random.default_rng(1).uniform(0, 2, (2, 8))
    expected = np.where(a > b, 2 * a - b, -np.sqrt(b) / 3).sum(), np.prod(1 + a)
    np.testing.assert_allclose(_mixed(x), expected, rtol=1e-13)


@numba.njit
def _dots(table, row, first, n, out):
    vectors.store(out, 0, vectors.dots(table, row, first, n))


def test_dots_are_those_of_eight_rows_in_order():
    table, out = np.random.default_rng(0).normal(size=(20, 64)), np.empty(8)
    for row, first, n in ((0, 0, 8), (3, 8, 64), (19, 12, 24), (1, 0, 0)):
        _dots(table, row, first, n, out)
        np.testing.assert_allclose(out, table[first : first + 8, :n] @ table[row, :n], atol=1e-12)


def test_the_arrays_of_an_aligned_record_start_on_cache_lines():
    dtype = vectors.aligned_record([("count", "i4"), ("a", "f8", 3), ("b", "f8", (2, 8))])
    for record in (vectors.aligned_zeros(3, dtype)[k : k + 1] for k in range(3)):
        assert record["a"].ctypes.data % 64 == record["b"].ctypes.data % 64 == 0
