"""The one numba configuration: `kernel` for what Python calls, `step` for what kernels call."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable

import numba
import numba.extending

from broker_module.compiled.cache import KernelCache
from broker_module.compiled.interpreted import interpreted

# Sums may be reordered, which lets loops vectorise; NaN and infinity keep their meaning.
VECTOR_MATH = {"contract", "reassoc", "arcp", "nsz"}
OPTIONS: dict[str, Any] = {"error_model": "numpy", "nogil": True}
INTERPRETED = bool(numba.config.DISABLE_JIT)


def kernel(function: Any = None, **options: Any) -> Any:
    """Compile a function that Python calls: cached on disk, with the GIL released."""
    if function is None:
        return partial(kernel, **options)
    if INTERPRETED:
        return interpreted(function)
    compiled = numba.njit(no_cfunc_wrapper=True, **OPTIONS, **options)(function)
    compiled._cache = KernelCache(function)
    return compiled


def step(function: Any = None, **options: Any) -> Any:
    """Compile a function that only kernels call and that allocates no array.

    It gets no Python wrapper, which halves its compile time, and no reference counting, which
    would otherwise cost more than a short loop.
    """
    if function is None:
        return partial(step, **options)
    return numba.extending.register_jitable(
        _nrt=False, no_cfunc_wrapper=True, error_model="numpy", **options
    )(function)


def lowered_by(typing: Callable[..., Any]) -> Callable[[Any], Any]:
    """Replace a plain function by a numba intrinsic that does the same, unless interpreting."""
    return lambda plain: plain if INTERPRETED else numba.extending.intrinsic(typing)
