"""No source of the data folder goes by two names, which could put it in two splits."""

from collections import Counter, defaultdict
from itertools import combinations

import numpy as np
import pytest

from broker_module.training.datasets import SETS, common_names
from broker_module.training.datasets.public.catalogue import aliases
from broker_module.training.datasets.tables import read_set, same_place

ALERT_SETS = ("bts", "slsn", "ztf_supernovae", "ztf_non_ia", "ztf_windows", "tde_alerts")
# Strangers in one field share a few detections by chance.
FEWEST_SHARED = 8
LEAST_SHARE = 0.25  # of the shorter light curve


def named(data, ids):
    names = common_names(data)
    return [names.get(own, own) for own in ids.tolist()]


def test_an_alias_has_the_name_of_its_source(data):
    own, other = np.array(list(aliases().items())).T
    assert named(data, own) == named(data, other)


@pytest.mark.slow
def test_no_two_names_have_the_same_detections(data):
    seen = defaultdict(set)
    for name in ALERT_SETS:
        _, points = read_set(data / SETS[name][0])
        mags = points.get("mag_raw", points["mag"]).astype(float)
        found = np.isfinite(mags)
        detections = zip(points["mjd"][found].round(3).tolist(), mags[found].round(2).tolist())
        for source, detection in zip(named(data, points["object_id"][found]), detections):
            seen[detection].add(source)
    lengths = Counter(source for sources in seen.values() for source in sources)
    shared = Counter(pair for sources in seen.values() for pair in combinations(sorted(sources), 2))
    assert len(lengths) > 7000
    assert not [
        pair
        for pair, count in shared.items()
        if count >= max(FEWEST_SHARED, LEAST_SHARE * min(map(lengths.get, pair)))
    ]


@pytest.mark.parametrize("name", ["ztf_supernovae", "ztf_non_ia", "tde_alerts", "tde_forced"])
@pytest.mark.slow
def test_a_source_at_the_place_of_one_of_yse_has_its_name(data, name):
    yse, _ = read_set(data / SETS["yse"][0])
    sources, _ = read_set(data / SETS[name][0])
    for source, ra, dec in zip(named(data, sources["object_id"]), sources["ra"], sources["dec"]):
        assert set(yse["object_id"][same_place(ra, dec, yse["ra"], yse["dec"])]) <= {source}
