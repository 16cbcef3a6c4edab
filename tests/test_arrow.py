import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from broker_module.compiled import arrow


@given(st.lists(st.floats()), st.integers(0, 9))
def test_what_is_not_finite_is_null_and_comes_back_as_nan(values, start):
    column = arrow.numbers(np.array(values, float))
    expected = [value if np.isfinite(value) else None for value in values]
    assert column.to_pylist() == expected
    np.testing.assert_array_equal(arrow.as_numpy(column[start:]), np.array(expected[start:], float))


@given(st.lists(st.none() | st.booleans()), st.integers(0, 9))
def test_null_booleans_are_false(values, start):
    column = pa.array(values, pa.bool_())[start:]
    assert arrow.as_numpy(column).tolist() == [bool(value) for value in values[start:]]


@given(st.lists(st.lists(st.text())))
def test_lists_of_text(rows):
    offsets = np.cumsum([0, *map(len, rows)])
    texts = arrow.strings([text for row in rows for text in row])
    column = arrow.lists(offsets, texts)
    assert column.to_pylist() == rows
    assert arrow.list_offsets(column).tolist() == offsets.tolist()
