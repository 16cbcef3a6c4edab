"""A filter for ANTARES, to be run by `antares-devkit`."""

from broker_module.brokers.antares.filter import Rainbow

__all__ = ["Rainbow"]
