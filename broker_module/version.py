"""The release of this package, as packets name it."""

__version__ = "0.3.0"
