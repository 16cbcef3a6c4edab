"""Eight numbers at once: a numba type whose arithmetic compiles to vector instructions.

A light curve has a few dozen points. LLVM's own vectoriser spends more on the set-up and the
remainder of so short a loop than on its body, and cannot vectorise a call to `exp` at all. With
this type a kernel says `exp(-dt / t_fall)` and gets straight vector code on any processor.

Each function is written twice: as plain numpy, which says what it does and runs when the compiler
is off, and above that as the instructions that numba emits.
"""

from __future__ import annotations

import math
import operator
from typing import Any, Callable

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from broker_module.compiled import lowered_by

WIDTH = 8
VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
_EXP_BOUND = 300.0
FUSE = ("contract",)

Vector = Any  # eight numbers in compiled code, and an array of them with the compiler off


class _LanesType(types.Type):
    pass


LANES = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, VECTOR)


def _constant(value: float, kind: Any = VECTOR) -> Any:
    return ir.Constant(kind, [value] * WIDTH)


def _vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The arguments as vectors: a plain number fills every lane."""
    vectors = []
    for kind, value in zip(signature.args, values):
        if kind != LANES:
            number = context.cast(builder, value, kind, types.float64)
            first = builder.insert_element(_constant(0.0), number, ir.IntType(32)(0))
            everywhere = _constant(0, ir.VectorType(ir.IntType(32), WIDTH))
            value = builder.shuffle_vector(first, first, everywhere)
        vectors.append(value)
    return vectors


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, values: emit(
        builder, *_vectors(context, builder, signature, values)
    )


def _define_operator(function: Any, instruction: str) -> None:
    type_callable(function)(lambda _: lambda a, b: LANES if LANES in (a, b) else None)
    lower = _lowering(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=FUSE))
    for pair in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
        lower_builtin(function, *pair)(lower)


for _name, _instruction in dict(add="fadd", sub="fsub", mul="fmul", truediv="fdiv").items():  # noqa: C408
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, f"i{_name}"), _instruction)
type_callable(operator.neg)(lambda _: lambda a: LANES if a == LANES else None)
lower_builtin(operator.neg, _LanesType)(_lowering(lambda builder, a: builder.fneg(a)))


def _llvm(builder: Any, name: str, vector: Any) -> Any:
    kind = ir.FunctionType(VECTOR, [VECTOR])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
    return builder.call(function, [vector])


def pointer_to(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, values[0])
    index = cgutils.unpack_tuple(builder, values[1]) if kind.ndim > 1 else [values[1]]
    if context.enable_boundscheck:
        last = [*index[:-1], builder.add(index[-1], index[-1].type(WIDTH - 1))]
        for lane in (index, last):
            cgutils.get_item_pointer(context, builder, kind, array, lane, boundscheck=True)
    first = cgutils.get_item_pointer(context, builder, kind, array, index)
    return builder.bitcast(first, VECTOR.as_pointer())


def _index_type(array: Any) -> Any:
    return types.UniTuple(types.intp, array.ndim) if array.ndim > 1 else types.intp


def _lanes_at(index: Any) -> tuple[Any, ...]:
    *rows, first = index if isinstance(index, tuple) else (index,)
    return *rows, first + np.arange(WIDTH)


def _typed_load(_: Any, array: Any, index: Any) -> Any:
    return LANES(array, _index_type(array)), lambda context, builder, *call: builder.load(
        pointer_to(context, builder, *call), align=8
    )


@lowered_by(_typed_load)
def load(array: np.ndarray, index: int | tuple[int, ...]) -> Vector:
    """The eight float64 from `array[index]` on. The array must be padded to hold them."""
    return array[_lanes_at(index)]


def _typed_store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (vector,) = _vectors(context, builder, types.void(value), values[2:])
        builder.store(vector, pointer_to(context, builder, signature, values), align=8)
        return context.get_dummy_value()

    return types.void(array, _index_type(array), value), lower


@lowered_by(_typed_store)
def store(array: np.ndarray, index: int | tuple[int, ...], value: Vector) -> None:
    """Write eight float64 from `array[index]` on."""
    array[_lanes_at(index)] = value


def _typed_filled(_: Any, number: Any) -> Any:
    return LANES(number), _lowering(lambda builder, vector: vector)


@lowered_by(_typed_filled)
def filled(number: float) -> Vector:
    """One number in every lane."""
    return np.full(WIDTH, number, float)


def _if_above(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


def _typed_if_above(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return LANES(a, b, then, otherwise), _lowering(_if_above)


@lowered_by(_typed_if_above)
def if_above(a: Vector, b: Vector, then: Vector, otherwise: Vector) -> Vector:
    """`then` in the lanes where `a > b`, else `otherwise`."""
    return np.where(a > b, then, otherwise)


def _typed_sqrt(_: Any, x: Any) -> Any:
    return LANES(x), _lowering(lambda builder, vector: _llvm(builder, "sqrt", vector))


@lowered_by(_typed_sqrt)
def sqrt(x: Vector) -> Vector:
    return np.sqrt(x)


def _times_plus(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=FUSE), c, flags=FUSE)


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    value = _constant(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        value = _times_plus(builder, value, x, _constant(coefficient))
    return value


def _typed_exp(_: Any, x: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        x = _if_above(builder, x, _constant(_EXP_BOUND), _constant(_EXP_BOUND), x)
        x = _if_above(builder, _constant(-_EXP_BOUND), x, _constant(-_EXP_BOUND), x)
        k = _llvm(builder, "rint", builder.fmul(x, _constant(1 / math.log(2))))
        r = _times_plus(builder, k, _constant(-math.log(2)), x)
        series = _polynomial(builder, r, [1 / math.factorial(order) for order in range(11)])
        biased = builder.bitcast(builder.fadd(k, _constant(2.0**52 + 1023)), _INTEGERS)
        power = builder.bitcast(builder.shl(biased, _constant(52, _INTEGERS)), VECTOR)
        return builder.fmul(series, power)

    return LANES(x), _lowering(emit)


@lowered_by(_typed_exp)
def exp(x: Vector) -> Vector:
    """exp(x) = 2^k exp(r) with |r| < 0.35, good to 1e-12. It saturates at e^300 and e^-300."""
    return np.exp(np.clip(x, -_EXP_BOUND, _EXP_BOUND))


def _typed_log(_: Any, x: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        bits = builder.bitcast(x, _INTEGERS)
        mantissa = _constant(52, _INTEGERS)
        k = builder.ashr(
            builder.sub(bits, builder.bitcast(_constant(0.5**0.5), _INTEGERS)), mantissa
        )
        m = builder.bitcast(builder.sub(bits, builder.shl(k, mantissa)), VECTOR)
        s = builder.fdiv(builder.fsub(m, _constant(1.0)), builder.fadd(m, _constant(1.0)))
        series = _polynomial(builder, builder.fmul(s, s), [2 / odd for odd in range(1, 17, 2)])
        return _times_plus(
            builder, builder.sitofp(k, VECTOR), _constant(math.log(2)), builder.fmul(s, series)
        )

    return LANES(x), _lowering(emit)


@lowered_by(_typed_log)
def log(x: Vector) -> Vector:
    """ln(2^k m) = k ln 2 + 2 artanh((m - 1) / (m + 1)), good to 1e-13. Only for finite x > 0."""
    return np.log(x)


def _across(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        width = WIDTH
        while width > 1:
            width //= 2
            mask = ir.VectorType(ir.IntType(32), width)
            low, high = (
                builder.shuffle_vector(vector, vector, mask(list(range(start, start + width))))
                for start in (0, width)
            )
            vector = combine(builder, low, high)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return _lowering(emit)


def _typed_total(_: Any, x: Any) -> Any:
    return types.float64(x), _across(ir.IRBuilder.fadd)


@lowered_by(_typed_total)
def total(x: Vector) -> float:
    """The sum of the lanes."""
    return x.sum()


def _typed_product(_: Any, x: Any) -> Any:
    return types.float64(x), _across(ir.IRBuilder.fmul)


@lowered_by(_typed_product)
def product(x: Vector) -> float:
    """The product of the lanes."""
    return x.prod()


def _typed_greatest(_: Any, x: Any) -> Any:
    return types.float64(x), _across(lambda builder, a, b: _if_above(builder, a, b, a, b))


@lowered_by(_typed_greatest)
def greatest(x: Vector) -> float:
    """The greatest of the lanes."""
    return x.max()
