"""A compiler for steps that stops short of machine code.

A step only ever runs as part of a kernel. numba would optimise it and make its machine code
nonetheless, and do so again for each caller on the way up. That is a third of the first start.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from numba.core import codegen, compiler


class _ForLinking(codegen.JITCodeLibrary):
    """Code that is only linked into kernels, where it is optimised once."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, environment: None)  # it has no address


class StepCompiler(compiler.Compiler):
    """numba's usual pipeline, with such a library as its result."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _ForLinking(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
