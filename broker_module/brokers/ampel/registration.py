"""Installed as ampel/rainbow/T2Rainbow.py, since AMPEL finds units only in its own namespace."""

from ampel.abstract.AbsStateT2Unit import AbsStateT2Unit

from broker_module.brokers.ampel import unit


# AMPEL reads this line as text, and must find one of its own classes in it.
class T2Rainbow(unit.T2Rainbow, AbsStateT2Unit):
    """See `broker_module.brokers.ampel.T2Rainbow`."""
