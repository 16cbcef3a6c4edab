"""Rainbow black-body fits and peak forecasts for astronomical alerts."""

from __future__ import annotations

import importlib
from typing import Any

from broker_module.errors import InputError, RainbowError
from broker_module.version import __version__

# Public names load on first use, so that `--help` does not wait for numba.
_HOMES = {
    "Model": "model.rainbow",
    "Passband": "model.passbands",
    "Parameter": "model.terms",
    "Term": "model.terms",
    "fit": "desk.api",
    "fit_table": "desk.api",
    "fit_minuit": "desk.minuit",
    "fit_per_band": "fitting.per_band",
    "read_table": "desk.tables",

    "subscribe": "kafka.subscription",
}  # fmt: skip

__all__ = ["InputError", "RainbowError", "__version__"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value
