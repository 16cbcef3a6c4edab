"""Shorter instructions for variables and arrays' items, which are most of what our code asks for.

For each, numba copies the value or the array to the stack and reads it back. LLVM removes all
that, but writing and removing it takes a good part of the first start. The results are the same.
Like `compilers.py`, this leans on numba's private classes.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

from numba.core import cgutils, ir, lowering, typed_passes, types
from numba.core.compiler_machinery import register_pass
from numba.np.arrayobj import load_item, store_item

_PLAIN_ITEMS = (types.Number, types.Boolean, types.Record)


class _Lower(lowering.Lower):
    """Leaves to numba whatever is not one item of a contiguous array, and all checked indices."""

    def pre_lower(self) -> None:
        """Find the variables that are set once and at the start, such as most arguments.

        They need no place on the stack, unless references are counted.
        """
        super().pre_lower()
        self._values: dict[str, Any] = {}
        self._fixed: set[str] = set()
        if not self.context.enable_nrt:
            counts = Counter(name for block in self.blocks.values() for name in _set_in(block))
            self._fixed = {
                name for name in _set_in(self.blocks[self.firstblk]) if counts[name] == 1
            }

    def storevar(self, value: Any, name: str, argidx: int | None = None) -> None:
        if name in self._fixed:
            self._values[name] = value
        else:
            super().storevar(value, name, argidx)

    def loadvar(self, name: str) -> Any:
        return self._values[name] if name in self._fixed else super().loadvar(name)

    def delvar(self, name: str) -> None:
        if self.context.enable_nrt:
            super().delvar(name)

    def lower_getitem(self, kind: Any, call: Any, array: Any, index: Any, signature: Any) -> Any:
        if not self._is_one_item(array, index):
            return super().lower_getitem(kind, call, array, index, signature)
        array_type = self.typeof(array.name)
        item = load_item(self.context, self.builder, array_type, self._address(array, index))
        return self.context.cast(self.builder, item, array_type.dtype, kind)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        if not self._is_one_item(array, index):
            return super().lower_setitem(array, index, value, signature)
        array_type = self.typeof(array.name)
        item = self.context.cast(
            self.builder, self.loadvar(value.name), self.typeof(value.name), array_type.dtype
        )
        return store_item(self.context, self.builder, array_type, item, self._address(array, index))

    def lower_call(self, kind: Any, call: Any) -> Any:
        is_len = getattr(self.typeof(call.func.name), "typing_key", None) is len
        if is_len and call.args and isinstance(self.typeof(call.args[0].name), types.Array):
            length = self._shape(call.args[0])[0]
            return self.context.cast(self.builder, length, types.intp, kind)
        return super().lower_call(kind, call)

    def _is_one_item(self, array: Any, index: Any) -> bool:
        kind = self.typeof(array.name)
        places = self._index_types(index)
        return (
            isinstance(kind, types.Array)
            and kind.layout == "C"
            and isinstance(kind.dtype, _PLAIN_ITEMS)
            and len(places) == kind.ndim
            and all(isinstance(place, types.Integer) for place in places)
            and not self.context.enable_boundscheck
        )

    def _index_types(self, index: Any) -> list[Any]:
        kind = self.typeof(index.name)
        return list(kind) if isinstance(kind, types.BaseTuple) else [kind]

    def _address(self, array: Any, index: Any) -> Any:
        builder = self.builder
        kinds = self._index_types(index)
        places = [self.loadvar(index.name)]
        if isinstance(self.typeof(index.name), types.BaseTuple):
            places = cgutils.unpack_tuple(builder, places[0], len(kinds))
        offset = None
        for place, kind, size in zip(places, kinds, self._shape(array)):
            place = self.context.cast(builder, place, kind, types.intp)
            if kind.signed:  # a negative index counts from the end
                is_negative = builder.icmp_signed("<", place, place.type(0))
                place = builder.select(is_negative, builder.add(place, size), place)
            offset = place if offset is None else builder.add(builder.mul(offset, size), place)
        return builder.gep(self._member(array, "data"), [offset])

    def _shape(self, array: Any) -> list[Any]:
        return cgutils.unpack_tuple(self.builder, self._member(array, "shape"))

    def _member(self, array: Any, name: str) -> Any:
        model = self.context.data_model_manager[self.typeof(array.name)]
        return model.get(self.builder, self.loadvar(array.name), name)


def _set_in(block: Any) -> list[str]:
    return [statement.target.name for statement in block.find_insts(ir.Assign)]


@register_pass(mutates_CFG=True, analysis_only=False)
class ShortLowering(typed_passes.NativeLowering):
    """Takes the place of numba's own pass."""

    _name = "rainbow_broker_lowering"
    lowering_class = _Lower
