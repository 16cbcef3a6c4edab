"""An asteroid match is weighed against the source's own history."""

import pytest

from broker_module.pipeline import Pipeline
from tests.alerts.samples import JD, decode, detection, limit, rubin, source, ztf

LONG_KNOWN = {"ndethist": 40, "jdstarthist": JD - 200}


@pytest.mark.parametrize(
    ("fields", "moving"),
    [
        *(({"ssdistnr": arcsec, "ndethist": 4}, True) for arcsec in (0.0, 5.0, 11.0)),
        *(({"ssdistnr": arcsec}, False) for arcsec in (-999.0, None, 20.0)),
        ({"ssdistnr": 20.0, "ssmagnr": 19.6}, True),
        ({"ssdistnr": 20.0, "ssmagnr": 22.0}, False),
        ({"ssdistnr": 0.0, "previous": [limit(-5), detection(-0.02)]}, True),
        ({"ssdistnr": 0.0, "previous": [detection(-1, ssdistnr=1.0)]}, True),
        ({"ssdistnr": 0.0, "previous": [detection(-1, ssdistnr=-999.0)]}, False),
        ({"ssdistnr": 0.0, "previous": [detection(-8, ssdistnr=1.0)]}, False),
        ({"ssdistnr": 4.0, **LONG_KNOWN}, False),
        ({"ssdistnr": 0.0, **LONG_KNOWN}, True),
    ],
)
def test_ztf(fields, moving):
    assert decode(ztf(), ztf(**fields), ztf()).context["solar_system"].tolist() == [0, moving, 0]


def test_a_supernova_that_an_asteroid_passes_is_fitted():
    earlier = [
        detection(-day, 19 + (day - 8) ** 2 / 300, fid=day % 2 + 1) for day in range(3, 28, 3)
    ]
    alerts = decode(ztf(detection(0, 19.2), earlier, ssdistnr=4.0, ndethist=10))
    assert Pipeline(None).process(alerts).column("status").to_pylist() == ["ok"]


def test_a_rubin_object_keeps_its_id_when_an_asteroid_passes():
    both, moving = {"ssObjectId": 77}, {"ssObjectId": 77, "diaObjectId": 0}
    alerts = decode(
        rubin(source(**both), [source(-3)]),
        rubin(source(**both), [source(-0.02)]),
        rubin(source(**moving), [source(-3, **moving)]),
    )
    assert alerts.context["solar_system"].tolist() == [False, True, True]
    assert [int(name) for name in alerts.heads["object_id"]] == [2**58 + 1, 77, 77]
