"""The largest Avro input that is accepted. Each limit lies well above what real streams send."""

from broker_module.errors import InputError

MIB = 1 << 20

MAX_MESSAGE_BYTES = 16 * MIB
MAX_DECOMPRESSED_BYTES = 64 * MIB  # of one message, or one block of a file
MAX_RECORDS = 50_000  # in one message, or one block of a file
MAX_EXPANSION = 100  # of a compressed message; real ones shrink by less than ten

MAX_SCHEMA_BYTES = 1 * MIB
MAX_SCHEMA_DEPTH = 32  # records, unions, arrays and maps inside each other
MAX_SCHEMA_TYPES = 20_000  # with every named type written out where it is used

CACHED_SCHEMAS = 32


class BadMessageError(InputError):
    """A message cannot be read. The text is the reason given for its rejection."""
