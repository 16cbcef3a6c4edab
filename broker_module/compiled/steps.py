"""numba's compiler, less the work that our code does not need. That halves the first start.

A step only ever runs as part of a kernel. numba would optimise it and make its machine code
nonetheless, and do so again for each caller on the way up.
"""

from __future__ import annotations

import gc
from types import SimpleNamespace
from typing import Any

from numba.core import codegen, compiler, typed_passes, untyped_passes

# These serve closures, comprehensions and whole-array arithmetic, all of which allocate.
_IDLE_PASSES = (untyped_passes.InlineClosureLikes, typed_passes.NopythonRewrites)
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


class KernelCompiler(compiler.Compiler):
    """numba's usual pipeline, during which Python seldom stops to look for garbage."""

    def compile_extra(self, function: Any) -> Any:
        thresholds = gc.get_threshold()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        try:
            return super().compile_extra(function)
        finally:
            gc.set_threshold(*thresholds)


class StepCompiler(KernelCompiler):
    """A shorter pipeline, whose result can only be linked into kernels."""

    def define_pipelines(self) -> list[Any]:
        [pipeline] = super().define_pipelines()
        pipeline.passes = [each for each in pipeline.passes if each[0] not in _IDLE_PASSES]
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _ForLinking(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _ForLinking(codegen.JITCodeLibrary):
    """Code that is optimised once, inside each kernel that calls it."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, environment: None)  # it has no address
