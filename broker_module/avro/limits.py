"""The largest input that is accepted. Each limit lies well above what the surveys send."""

from broker_module.errors import InputError

MIB = 1 << 20

MAX_MESSAGE_BYTES = 16 * MIB  # Rubin's brokers allow 10 MiB
MAX_DECOMPRESSED_BYTES = 64 * MIB  # of one message, or one block of a file
MAX_ALERTS = 50_000  # in one message, or one block of a file
MAX_ROWS = 100_000  # of one alert; Rubin's deep fields reach a few thousand
MAX_MESSAGE_ROWS = 500_000  # of all the alerts of one message or block
# These two keep a batch's memory in proportion to its bytes, whatever its messages hold.
MAX_EXPANSION = 100  # of a compressed message; real ones shrink by less than ten
MIN_ROW_BYTES = 4  # of a message, for each of its rows; a time alone takes eight
OVER_MAX_ROWS = f"the alert has over the limit of {MAX_ROWS:,} photometry rows"

MAX_SCHEMA_BYTES = 1 * MIB  # Rubin's is 41 kB
MAX_SCHEMA_DEPTH = 32  # records, unions, arrays and maps inside each other; the surveys use 5
MAX_SCHEMA_TYPES = 20_000  # with every named type written out where it is used; Rubin's has 423

CACHED_SCHEMAS = 32


class BadMessageError(InputError):
    """A message cannot be read. The text is the reason given for its rejection."""


class ForeignError(BadMessageError):
    """Valid Avro or Parquet that holds something other than alerts."""

    def __init__(self) -> None:
        super().__init__("not an alert of a known survey (ZTF, Rubin or ELAsTiCC)")
