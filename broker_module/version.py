"""The release of this package, as packets name it."""

__version__ = "0.2.0"
