"""Kernels index arrays with instructions of our own, which must do what numpy does."""

import numpy as np

from broker_module.compiled import kernel, step


@step
def _swap(table, row, column, line, place):
    kept = table[row, column]
    table[row, column] = line[place]
    line[place] = kept


@kernel(allocates=False)
def swap_each(table, line, rows, columns, places):
    first = line[0]  # a copy, which later writes must not change
    for k in range(len(rows)):
        _swap(table, rows[k], columns[k], line, places[k])
    return first, len(table), len(line)


def test_items_are_found_from_either_end_with_any_integer_and_any_stride():
    rng = np.random.default_rng(0)
    rows = rng.integers(-3, 3, 200).astype(np.int8)
    columns = rng.integers(0, 200, 200).astype(np.uint8)
    places = rng.integers(-5, 5, 200)
    for stride in (1, 2):
        table = rng.integers(0, 1000, (3, 200)).astype(np.float32)
        line = np.arange(5 * stride)[::stride]
        expected_table, expected_line = table.copy(), line.copy()
        for row, column, place in zip(rows, columns, places):
            _swap(expected_table, row, column, expected_line, place)
        assert swap_each(table, line, rows, columns, places) == (0, 3, 5)
        assert table.tolist() == expected_table.tolist()
        assert line.tolist() == expected_line.tolist()
