"""How much photometry an alert may hold. `avro/limits.py` has the limits on its bytes."""

MAX_ROWS = 100_000  # of one alert; Rubin's deep fields reach a few thousand
MAX_MESSAGE_ROWS = 500_000  # of all the alerts of one message, or one block of a file
# This keeps a batch's memory in proportion to its bytes, whatever its messages hold.
MIN_ROW_BYTES = 4  # of a message, for each of its rows; a time alone takes eight

OVER_MAX_ROWS = f"the alert has over the limit of {MAX_ROWS:,} photometry rows"
