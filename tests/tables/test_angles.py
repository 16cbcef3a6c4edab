import numpy as np
import pyarrow as pa
import pytest
from astropy.coordinates import Angle

from broker_module.tables.angles import declinations, position_in, right_ascensions


@pytest.mark.parametrize(
    "text",
    [
        *("150.25", "+150.25", "1.5025e2", "150,25", "150.25°", "150.25d", "150.25 deg"),
        *("10:01:00", "10:01", " 10 01 00.0 ", "10 1.0", "10:01:00,0", "10;01;00", "10.0 1.0 0.0"),
        *("10h01m00s", "10H 01M 00.S", "10h01", "10:00:60", "10\N{NO-BREAK SPACE}01"),
        *("150d15m00s", "150°15'00\""),
    ],
)
def test_right_ascensions_as_people_write_them(text):
    assert right_ascensions([text]).tolist() == [150.25]


@pytest.mark.parametrize(
    "text",
    [
        *("-0.5", "-.5", "-00:30:00", "-0 30", "-00d30m00s", "\N{MINUS SIGN}00:29:60"),
        *("-00°30'00\"", "-00° 30\N{PRIME} 00\N{DOUBLE PRIME}", "-00°30'00''"),
    ],
)
def test_declinations_keep_the_sign_of_minus_zero(text):
    assert declinations([text]).tolist() == [-0.5]


def test_a_mark_says_whether_a_plain_number_is_in_hours():
    assert right_ascensions(["10.5h", "10.5d", "10.5"]).tolist() == [157.5, 10.5, 10.5]


def test_what_is_no_angle_is_nan_and_leaves_the_others_in_place():
    bad = ["", None, "nan", "ten", "10:75:00", "1:2:3:4", "10:-5:00", "10.5 30.2", "1e99 2"]
    degrees = declinations(pa.array([*bad, "1:30"]))
    assert np.isnan(degrees[:-1]).all()
    assert degrees[-1] == 1.5
    assert declinations([]).size == 0


@pytest.mark.parametrize("separator", [":", " ", "fromunit"])
def test_columns_agree_with_astropy(separator):
    rng = np.random.default_rng(1)
    ra, dec = rng.uniform(0, 360, 200), rng.uniform(-90, 90, 200)
    style = {"sep": separator, "precision": 7}
    hours = Angle(ra, "deg").to_string("hourangle", **style)
    np.testing.assert_allclose(right_ascensions(hours), ra, atol=1e-9, rtol=0)
    degrees = Angle(dec, "deg").to_string(**style)
    np.testing.assert_allclose(declinations(degrees), dec, atol=1e-9, rtol=0)


@pytest.mark.parametrize(
    "text",
    [
        *("150.25, -0.5", "150.25-.5", "150.25° \N{MINUS SIGN}0.5°", "1.5025e+2;  -5e-1"),
        *("10 01 -0 30", "10,01,00,-00,30,00", "150d15m00s -0d30m00s", "10h 01m 00s -00° 30' 00\""),
        *("RA 10:01:00 Dec -00:30:00", "R.A. = 10h01m00s.00, Decl. = -00°30'00\".0 (J2000.0)"),
        *("J100100.00-003000.0", "SDSS J100100.0\N{MINUS SIGN}003000", "RA: 150.25, Dec: -0.5"),
    ],
)
def test_a_search_is_split_into_its_two_angles(text):
    assert position_in(text) == (150.25, -0.5)
