"""Science modules and filters for Fink, and for any Spark job on its tables of alerts."""

from broker_module.brokers.fink.rainbow_fit import RainbowFit

__all__ = ["RainbowFit"]
