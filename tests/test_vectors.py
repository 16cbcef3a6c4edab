from typing import Annotated

import numba
import numpy as np

from broker_module.compiled import alignment, products, vectors
from broker_module.schema.dtypes import Int32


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
    vectors.store(out, 0, products.dots(table, row, first, n))


def test_dots_are_those_of_eight_rows_in_order():
    table, out = np.random.default_rng(0).normal(size=(20, 64)), np.empty(8)
    for row, first, n in ((0, 0, 8), (3, 8, 64), (19, 12, 24), (1, 0, 0)):
        _dots(table, row, first, n, out)
        np.testing.assert_allclose(out, table[first : first + 8, :n] @ table[row, :n], atol=1e-12)


def test_the_arrays_of_an_aligned_record_start_on_cache_lines():
    class Row:
        count: Int32
        a: Annotated[np.ndarray, "f8", 3]
        b: Annotated[np.ndarray, "f8", (2, 8)]

    dtype = alignment.aligned_record(Row)
    for record in (alignment.aligned_zeros(3, dtype)[k : k + 1] for k in range(3)):
        assert record["a"].ctypes.data % 64 == record["b"].ctypes.data % 64 == 0


@numba.njit
def _add_rows(out, strip, rows, factors, count):
    products.add_rows(out, strip, rows, factors, count)


def test_only_the_listed_rows_are_added():
    rng = np.random.default_rng(0)
    strip = rng.normal(size=(30, products.STRIP)).astype("f4")
    rows, factors = rng.integers(0, 30, 12, "i4"), rng.normal(size=12).astype("f4")
    for count in (0, 1, 11):
        out = np.ones(products.STRIP + 1, "f4")
        _add_rows(out, strip, rows, factors, count)
        expected = [*(1 + factors[:count] @ strip[rows[:count]]), 1]
        np.testing.assert_allclose(out, expected, atol=1e-5)


@numba.njit
def _log(x, out):
    for i in range(0, len(x), vectors.WIDTH):
        vectors.store(out, i, vectors.log(vectors.load(x, i)))


def test_log_is_numpys_over_the_whole_range():
    edges = np.nextafter([0.5**0.5, 1, 2**0.5, 2], [[0], [9]]).ravel()
    x = np.r_[np.geomspace(1e-300, 1e300, 8000), np.linspace(0.5, 2, 8000), edges]
    out = np.empty_like(x)
    _log(x, out)
    np.testing.assert_allclose(out, np.log(x), rtol=1e-14, atol=1e-13)
