"""The one numba configuration: `kernel` for what Python calls, `step` for what kernels call."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any, Callable

import numba
import numba.extending
import numpy as np

from broker_module.compiled.cache import KernelCache
from broker_module.compiled.interpreted import interpreted

# Sums may be reordered, which lets loops vectorise; NaN and infinity keep their meaning.
VECTOR_MATH = {"contract", "reassoc", "arcp", "nsz"}
INTERPRETED = bool(numba.config.DISABLE_JIT)

# With these releases we use numba's private parts to compile faster. Any other runs as it comes.
# Before adding one, run the tests and `python -m benchmarks.speed DATA --only start-up` on it.
TESTED_RELEASES = ((0, 60), (0, 68))  # the first and the last
IS_TESTED = TESTED_RELEASES[0] <= numba.version_info.short <= TESTED_RELEASES[1]

_KERNEL_OPTIONS: dict[str, Any] = {"error_model": "numpy", "nogil": True}
# Unless a step states its `fastmath` and `forceinline`, it takes its caller's.
_STEP_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": False, "forceinline": False}
if IS_TESTED:
    from broker_module.compiled.compilers import KernelCompiler, StepCompiler

    _KERNEL_OPTIONS.update(pipeline_class=KernelCompiler, no_cfunc_wrapper=True)
    _STEP_OPTIONS.update(pipeline_class=StepCompiler, no_cfunc_wrapper=True, _nrt=False)


def kernel(function: Any = None, *, allocates: bool = True) -> Any:
    """Compile a function that Python calls: cached on disk, with the GIL released.

    One that neither `allocates` nor returns an array is spared numba's reference counting.
    """
    if function is None:
        return partial(kernel, allocates=allocates)
    if INTERPRETED:
        return interpreted(function)
    counting = {"_nrt": allocates} if IS_TESTED else {}
    compiled = numba.njit(**_KERNEL_OPTIONS, **counting)(function)
    if Path(function.__code__.co_filename).is_file():  # a notebook's function has none
        compiled._cache = KernelCache(function)
    annotations = (function.__globals__.get(name) for name in function.__annotations__.values())
    if numba.version_info.short < (0, 68) and any(hasattr(kind, "_fields") for kind in annotations):
        return _remembering_types(compiled)
    return compiled


def _remembering_types(compiled: Any) -> Callable[..., Any]:
    """Older numba works out the type of a named tuple anew at each call, in about a millisecond."""
    entries: dict[Any, Callable[..., Any]] = {}

    def call(*arguments: Any) -> Any:
        kinds = _kind(arguments)
        if kinds not in entries:
            entries[kinds] = compiled.compile(tuple(map(numba.typeof, arguments)))
        return entries[kinds](*arguments)

    return call


def _kind(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num
    return (type(value), *map(_kind, value)) if isinstance(value, tuple) else type(value)


def step(function: Any = None, **options: Any) -> Any:
    """Compile a function that only kernels call and that allocates no array.

    It gets no Python wrapper, which halves its compile time, and no reference counting, which
    would otherwise cost more than a short loop.
    """
    if function is None:
        return partial(step, **options)
    return numba.extending.register_jitable(**{**_STEP_OPTIONS, **options})(function)


def inlined(function: Any) -> Any:
    """Paste a function into its callers, so that it may return records in a tuple.

    Beware that numba then drops the caller's own writes to arrays inside those records, as if
    nothing read them: leave the writing to steps.
    """
    return numba.njit(inline="always")(function)


def lowered_by(typing: Callable[..., Any]) -> Callable[[Any], Any]:
    """Replace a plain function by a numba intrinsic that does the same, unless interpreting."""
    return lambda plain: plain if INTERPRETED else numba.extending.intrinsic(typing)
