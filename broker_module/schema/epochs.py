"""Time's zero points. Every MJD in the package is of the middle of an exposure, in TAI."""

from datetime import datetime, timezone

MJD_ZERO = datetime(1858, 11, 17, tzinfo=timezone.utc)
JD_OF_MJD_ZERO = 2_400_000.5
MJD_OF_UNIX_EPOCH = 40_587
SECONDS_A_DAY = 86_400

TAI_MINUS_UTC = 37.0  # seconds, since the last leap second
LAST_LEAP_MJD = 57_754.0  # 2017 January 1, before ZTF's first light

FIRST_MJD = 15_020.0  # the year 1900: an earlier date is a mistake
LAST_MJD = 124_593.0  # the year 2200: so is a later one
