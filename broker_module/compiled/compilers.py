"""numba's compiler, less the work that our code does not need. That shortens the first start.

Only rounding depends on it. It leans on numba's private classes, so it is loaded only with the
releases that we test: see `TESTED_RELEASES`.
"""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numba
from llvmlite import binding
from llvmlite.binding import Linkage
from numba.core import codegen, compiler, typed_passes, types, untyped_passes

from broker_module.compiled.lowering import ShortLowering

# These serve closures, comprehensions, `with`, whole-array arithmetic and the counting of
# references, which no step has.
_IDLE_PASSES = (
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.WithLifting,
    typed_passes.NopythonRewrites,
    typed_passes.IRLegalization,
)
_HAS_PASS_BUILDER = numba.version_info.short >= (0, 68)
_MANY_STEPS = 20
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_STACK_ROOM = 70_000  # references


class KernelCompiler(compiler.Compiler):
    """Compiles a kernel, and on the way its steps."""

    def define_pipelines(self) -> list[Any]:
        return _changed(super().define_pipelines(), without=())

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Whole(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        with _few_collections(), _remembering_calls(self.state.typingctx):
            return super().compile_extra(function)

    # From 3.11, Python asks the system for memory whenever calls nest past the end of a small
    # block, and numba crosses that end a million times. One large frame brings a large block.
    compile_extra.__code__ = compile_extra.__code__.replace(co_stacksize=_STACK_ROOM)


class StepCompiler(compiler.Compiler):
    """A step only ever runs as part of a kernel, so this stops short of optimising it."""

    def define_pipelines(self) -> list[Any]:
        return _changed(super().define_pipelines(), without=_IDLE_PASSES)

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Part(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


def _changed(pipelines: list[Any], without: tuple[type, ...]) -> list[Any]:
    """numba's pipeline with our lowering, and without some passes."""
    [pipeline] = pipelines
    pipeline.passes = [
        (ShortLowering if each is typed_passes.NativeLowering else each, description)
        for each, description in pipeline.passes
        if each not in without
    ]
    return [pipeline]


class _Part(codegen.JITCodeLibrary):
    """A step's code as it was written. What it calls is added only when a kernel takes it."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage == Linkage.external:
                function.linkage = Linkage.linkonce_odr  # several callers may each bring a copy
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        module = self._final_module.clone()
        callees = list(dict.fromkeys(self._linking_libraries))
        for callee in callees:  # which grows, so that each comes after one that needs it
            if isinstance(callee, _Part):
                module.link_in(callee._final_module, preserve=True)
                callees += [
                    each for each in dict.fromkeys(callee._linking_libraries) if each not in callees
                ]
            else:
                module.link_in(callee._get_module_for_linking(), preserve=True)
        return module

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, environment: None)  # it has no address


class _Whole(codegen.JITCodeLibrary):
    """A kernel's code with all its steps."""

    def _optimize_final_module(self) -> None:
        # Once LLVM knows every caller of a step, it passes only the arguments that the step uses.
        n_steps = 0
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
                n_steps += "broker_module" in function.name
        if n_steps >= _MANY_STEPS and _HAS_PASS_BUILDER:
            self._optimize_without_unrolling()
        else:
            super()._optimize_final_module()

    def _optimize_without_unrolling(self) -> None:
        """A large kernel's loops are short or full of branches, so copies of them gain nothing."""
        options = binding.create_pipeline_tuning_options(speed_level=min(numba.config.OPT, 2))
        options.loop_vectorization = True
        options.slp_vectorization = False
        options.loop_unrolling = False
        options.loop_interleaving = False
        builder = binding.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


@contextmanager
def _few_collections() -> Iterator[None]:
    """The garbage collector would keep walking the compiler's millions of objects."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@contextmanager
def _remembering_calls(typing: Any) -> Iterator[None]:
    """numba works out the type of `float + float` anew each time, from dozens of candidates."""
    resolve = typing.resolve_function_type
    known = {}

    def remember(function: Any, arguments: Any, keywords: Any) -> Any:
        if keywords or not isinstance(function, types.Function):
            return resolve(function, arguments, keywords)
        call = function, *arguments
        if call not in known:
            known[call] = resolve(function, arguments, keywords)
        return known[call]

    typing.resolve_function_type = remember
    try:
        yield
    finally:
        typing.resolve_function_type = resolve
