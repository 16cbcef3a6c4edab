"""A T2 unit for AMPEL."""

from broker_module.brokers.ampel.unit import T2Rainbow

__all__ = ["T2Rainbow"]
