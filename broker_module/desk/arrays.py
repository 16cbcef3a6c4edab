"""The arguments of `fit` where they are bare arrays, which state no unit and need no reading."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from broker_module.errors import InputError
from broker_module.model.rainbow import Model
from broker_module.schema.fields import KINDS
from broker_module.tables.repeats import FEW_ROWS, repeats

_KIND_NUMBERS = {key: number for number, name in enumerate(KINDS) for key in (name, number)}
_MORE_THAN_NUMBERS = ("unit", "units", "filled", "jd1", "columns")
# The kinds of numpy type that each array may have, and the type that `pack` takes.
_PLAIN: dict[str, tuple[str, type]] = dict.fromkeys(("mjd", "flux", "flux_err"), ("fiu", float))
_PLAIN |= {"detected": ("b", np.uint8), "distrusted": ("b", np.uint8), "template": ("iu", np.int32)}


def bare_arrays(model: Model, columns: Mapping[str, Any]) -> dict[str, np.ndarray] | None:
    """The arguments of `pack`, if these columns are in our own names, units and types already."""
    arrays: dict[str, np.ndarray] = {}
    try:
        for name, values in columns.items():
            if name in ("band", "kind"):
                values = [values] * len(arrays["mjd"]) if type(values) is str else values
                array = band_numbers(model, values) if name == "band" else _kind_numbers(values)
            else:
                kinds, dtype = _PLAIN[name]
                array = values if type(values) is np.ndarray else _bare_array(values)
                if array.dtype.kind not in kinds:
                    return None
                array = array.astype(dtype)
            arrays[name] = array
            if array.ndim != 1 or len(array) != len(arrays["mjd"]):
                return None
    except (InputError, KeyError, TypeError, ValueError):
        return None
    return arrays


def _bare_array(values: Any) -> np.ndarray:
    """The values, unless they carry more than numbers: a unit, a mask, a time scale or columns."""
    if type(values) is not list and any(hasattr(values, mark) for mark in _MORE_THAN_NUMBERS):
        raise TypeError
    return np.asarray(values)


def _kind_numbers(kinds: Any) -> np.ndarray:
    return np.frombuffer(bytearray(map(_KIND_NUMBERS.__getitem__, _listed(kinds))), np.uint8)


def band_numbers(model: Model, names: Any) -> np.ndarray:
    """As `model.band_numbers`, without making a string of each name in a long numpy array."""
    is_long = type(names) is np.ndarray and names.dtype.kind == "U" and names.size > FEW_ROWS
    if is_long and names.ndim == 1:
        firsts, index = repeats(names)
        return model.band_numbers(names.take(firsts).tolist()).take(index)
    return model.band_numbers(_listed(names))


def _listed(values: Any) -> Any:
    """An array's or a column's values as Python's own."""
    if hasattr(values, "to_pylist"):
        return values.to_pylist()
    return values.tolist() if hasattr(values, "tolist") else values
