"""Functions that kernels call by their address, so that one compiled solver serves any model.

Each takes a count and five arrays of float64, which reach compiled code as bare pointers.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, Callable

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.np.unsafe.ndarray import to_fixed_tuple

from broker_module.compiled import INTERPRETED, IS_TESTED, lowered_by
from broker_module.compiled.cache import KernelCache

Pointer = Any  # to float64, which a function indexes as it would an array

_ARGUMENTS = (types.intp, *[types.CPointer(types.float64)] * 5)
_UNCOMPILED: list[Callable[..., None]] = []  # without the compiler, an address is a place here


def addressable(function: Callable[..., None], cache: bool) -> Any:
    """An object whose `address` stands for the function, for as long as the object lives."""
    if INTERPRETED:
        _UNCOMPILED.append(function)
        return SimpleNamespace(address=len(_UNCOMPILED) - 1)
    if not (cache and IS_TESTED):
        return numba.cfunc(types.void(*_ARGUMENTS), error_model="numpy")(function)
    # `numba.cfunc` compiles at once, before it could be given our cache.
    from numba.core.ccallback import CFunc

    options = {"error_model": "numpy"}
    compiled = CFunc(function, (_ARGUMENTS, types.void), locals={}, options=options)
    compiled._cache = KernelCache(function)
    compiled.compile()
    return compiled


def _call(_: Any, address: Any, count: Any, a: Any, b: Any, c: Any, d: Any, e: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, count, *arrays = arguments
        pointers = [
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args[2:], arrays)
        ]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in (count, *pointers)])
        builder.call(builder.inttoptr(address, kind.as_pointer()), [count, *pointers])
        return context.get_dummy_value()

    return types.void(types.intp, types.intp, a, b, c, d, e), lower


@lowered_by(_call)
def call_address(address: int, count: int, *arrays: np.ndarray) -> None:
    """Call the function at an address from `addressable`."""
    _UNCOMPILED[address](count, *(array.ravel() for array in arrays))


# Inside such a function: the array of a shape that starts at a pointer, and a tuple of its items.
as_array: Any = numba.carray
as_tuple: Any = to_fixed_tuple
if INTERPRETED:
    as_array = lambda pointer, shape: pointer[: np.prod(shape)].reshape(shape)  # noqa: E731
    as_tuple = lambda array, _: tuple(array)  # noqa: E731
