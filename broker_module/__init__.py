"""Rainbow black-body fits, classes and forecasts for astronomical alerts."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from broker_module.errors import InputError, RainbowError
from broker_module.version import __version__

if TYPE_CHECKING:
    from broker_module.desk.api import fit, fit_table
    from broker_module.desk.minuit import fit_minuit
    from broker_module.desk.rainbow_fit import RainbowFit
    from broker_module.desk.read_table import read_table
    from broker_module.desk.result import Result
    from broker_module.fitting.per_band import fit_per_band
    from broker_module.history.reading import read_history
    from broker_module.kafka.subscription import subscribe
    from broker_module.model.passbands import Passband
    from broker_module.model.rainbow import Model
    from broker_module.model.terms import Parameter, Term
    from broker_module.packets.packet import Packet
    from broker_module.targets.planning import plan
else:
    # The same names, loaded on first use so that `--help` does not wait for numba.
    _HOMES = {
        "fit": "desk.api",
        "fit_table": "desk.api",
        "fit_minuit": "desk.minuit",
        "RainbowFit": "desk.rainbow_fit",
        "Result": "desk.result",
        "read_table": "desk.read_table",
        "fit_per_band": "fitting.per_band",
        "read_history": "history.reading",
        "subscribe": "kafka.subscription",
        "Passband": "model.passbands",
        "Model": "model.rainbow",
        "Parameter": "model.terms",
        "Term": "model.terms",
        "Packet": "packets.packet",
        "plan": "targets.planning",
    }

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = importlib.import_module(f"{__name__}.{_HOMES[name]}")
        globals()[name] = getattr(home, name)
        return globals()[name]


def __dir__() -> list[str]:
    return __all__


__all__ = [
    "InputError",
    "Model",
    "Packet",
    "Parameter",
    "Passband",
    "RainbowError",
    "RainbowFit",
    "Result",
    "Term",
    "__version__",
    "fit",
    "fit_minuit",
    "fit_per_band",
    "fit_table",
    "plan",
    "read_history",
    "read_table",
    "subscribe",
]
