"""A host's own module, with only its import of RainbowFit changed."""

import importlib.util
from types import ModuleType

THEIR_IMPORT = "from light_curve.light_curve_py import RainbowFit"


def switched(name: str, home: str = "broker_module.brokers.fink") -> ModuleType:
    """A copy of the module `name` that imports RainbowFit from `home`."""
    spec = importlib.util.find_spec(name)
    source = spec.loader.get_source(name)
    assert source.count(THEIR_IMPORT) == 1
    module = importlib.util.module_from_spec(spec)
    source = source.replace(THEIR_IMPORT, f"from {home} import RainbowFit")
    exec(compile(source, spec.origin, "exec"), vars(module))
    return module
