"""The errors that this package raises on purpose. Commands print them as one line."""


class RainbowError(Exception):
    """The root of our errors; the message names the cause."""


class InputError(RainbowError, ValueError):
    """A file, table, setting or argument cannot be used as given."""
