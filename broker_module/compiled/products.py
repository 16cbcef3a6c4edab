"""The two products of a matrix and a vector on which most of a fit's time would go.

Each keeps its sums in the processor's registers, which numba's own loops cannot. As in
`vectors.py`, the plain function says what the instructions above it do.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from broker_module.compiled import lowered_by
from broker_module.compiled.vectors import FUSE, LANES, VECTOR, WIDTH, pointer_to

STRIP = 64  # columns of single precision that `add_rows` takes at once
_STRIP = ir.VectorType(ir.FloatType(), STRIP)


def _typed_dots(_: Any, table: Any, row: Any, first: Any, n: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, row, first, n = values
        call = types.void(table, types.UniTuple(types.intp, 2))
        sums = [cgutils.alloca_once_value(builder, VECTOR(None)) for _ in range(WIDTH)]

        def lanes(row: Any, column: Any) -> Any:
            index = cgutils.pack_array(builder, [row, column])
            return builder.load(pointer_to(context, builder, call, [array, index]), align=8)

        with cgutils.for_range_slice(builder, n.type(0), n, n.type(WIDTH)) as (column, _):
            own = lanes(row, column)
            for k, place in enumerate(sums):
                term = builder.fmul(own, lanes(builder.add(first, n.type(k)), column), flags=FUSE)
                builder.store(builder.fadd(builder.load(place), term, flags=FUSE), place)

        # Adding neighbouring lanes halves the number of vectors, until one holds all the totals.
        vectors = [builder.load(place) for place in sums]
        mask = ir.VectorType(ir.IntType(32), WIDTH)
        even, odd = (mask(list(range(start, 2 * WIDTH, 2))) for start in (0, 1))
        while len(vectors) > 1:
            vectors = [
                builder.fadd(builder.shuffle_vector(a, b, even), builder.shuffle_vector(a, b, odd))
                for a, b in zip(vectors[::2], vectors[1::2])
            ]
        return vectors[0]

    return LANES(table, types.intp, types.intp, types.intp), lower


@lowered_by(_typed_dots)
def dots(table: np.ndarray, row: int, first: int, n: int) -> Any:
    """The dot products of a row with the eight from `first` on, over `n` columns of whole lanes."""
    return table[first : first + WIDTH, :n] @ table[row, :n]


def _typed_add_rows(_: Any, out: Any, strip: Any, rows: Any, factors: Any, count: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        out, strip, rows, factors = (
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args[:-1], values)
        )
        out, strip = (builder.bitcast(start, _STRIP.as_pointer()) for start in (out, strip))
        sums = cgutils.alloca_once_value(builder, builder.load(out, align=4))
        everywhere = ir.VectorType(ir.IntType(32), STRIP)(None)
        with cgutils.for_range(builder, values[-1]) as loop:
            row, factor = (
                builder.load(builder.gep(each, [loop.index])) for each in (rows, factors)
            )
            first = builder.insert_element(_STRIP(None), factor, ir.IntType(32)(0))
            factor = builder.shuffle_vector(first, first, everywhere)
            term = builder.fmul(
                factor, builder.load(builder.gep(strip, [row]), align=4), flags=FUSE
            )
            builder.store(builder.fadd(builder.load(sums), term, flags=FUSE), sums)
        builder.store(builder.load(sums), out, align=4)
        return context.get_dummy_value()

    return types.void(out, strip, rows, factors, types.intp), lower


@lowered_by(_typed_add_rows)
def add_rows(
    out: np.ndarray, strip: np.ndarray, rows: np.ndarray, factors: np.ndarray, count: int
) -> None:
    """Add to `out[:STRIP]` the first `count` listed rows of a float32 strip, each by its factor."""
    out[:STRIP] += factors[:count] @ strip[rows[:count]]
