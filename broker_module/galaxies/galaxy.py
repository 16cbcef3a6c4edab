"""What is kept of one galaxy, and how far from it a transient may lie."""

from __future__ import annotations

from broker_module.schema.dtypes import Float32, Int32, dtype_of

REACH = 1.5  # in units of a galaxy's radius: few supernovae lie beyond
LEAST_RADIUS = 2.0  # arcsec, which covers the errors of the two positions
GREATEST_RADIUS = 7200.0  # a little more than M31's


class Galaxy:
    """The ellipse is that of 25 mag per square arcsec, measured or guessed."""

    ra: float  # degrees
    dec: float
    name_start: int  # in the index's file, bytes
    name_size: Int32  # 0 if it has no name
    cell: Int32  # of the sky: the index lists a galaxy in each that it reaches into
    redshift: Float32  # NaN if its distance is unknown
    redshift_err: Float32
    radius: Float32  # the semi-major axis, arcsec
    axis_ratio: Float32  # minor over major
    position_angle: Float32  # of the major axis, radians from north through east


GALAXY = dtype_of(Galaxy, align=False)
