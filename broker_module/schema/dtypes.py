"""Rows of structured arrays, declared as classes so that their fields have names and types.

    class Night:
        mjd: float
        band: UInt8
        fluxes: Annotated[np.ndarray, "f8", 4]

    NIGHT = dtype_of(Night)

A compiled function that takes one row annotates it as `Night`, and mypy checks what it reads and
sets. No instance of such a class is ever made.
"""

from __future__ import annotations

from typing import Annotated, Any, get_args, get_type_hints

import numpy as np

Int8 = Annotated[int, "i1"]
UInt8 = Annotated[int, "u1"]
Int16 = Annotated[int, "i2"]
Int32 = Annotated[int, "i4"]
UInt64 = Annotated[int, "u8"]
Float32 = Annotated[float, "f4"]

_PLAIN = {float: "f8", int: "i8", bool: "?"}


def dtype_of(row: type, align: bool = True) -> np.dtype:
    """The dtype whose fields are the class's, in order."""
    hints = get_type_hints(row, include_extras=True)
    return np.dtype([(name, *_layout(hint)) for name, hint in hints.items()], align=align)


def _layout(hint: Any) -> tuple[Any, ...]:
    """A field's numpy type, and its shape if it has one."""
    return (_PLAIN[hint],) if hint in _PLAIN else get_args(hint)[1:]
