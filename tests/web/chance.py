"""Random skies, and random things to ask of them."""

from broker_module.schema.classes import CLASSES
from broker_module.targets import dates
from broker_module.targets.choices import BANDS, ORDERS
from broker_module.targets.sites import SITES
from tests.targets.packets import JULY_4, odds, outlook, packet

DAYS = 14  # of the random sky
FILTERS = ["all", "rising", "rising:4", "young", "young:6", "fast", "fast:0.05", "odd", "odd:0.6"]
FILTERS += ["tde-like", "tides", "class:ia", "class:ii:0.2"]


def random_sky(rng, n_sources=70):
    """Sources of both surveys over two weeks, some of them joined, whose forecasts change."""
    packets = []
    for number in range(n_sources):
        names = rng.choice([["ztf:z"], ["lsst:r"], ["lsst:r", "ztf:z"]])
        names = [f"{name}{number}" for name in names]
        place = {"ra": rng.uniform(0, 360), "dec": rng.uniform(-60, 60)}
        agos = [rng.uniform(0, DAYS) for _ in range(rng.randint(1, 5))]
        first = JULY_4 - max(agos) - rng.choice([0, 2, 20])
        for ago in agos:
            name = rng.choice(names)
            fields = {
                "matched_ids": rng.choice([names, names, [name]]),
                "mag": rng.uniform(16, 23),
                "first_detection_mjd": first,
                "rise_rate": rng.uniform(-0.2, 0.4),
                "flags": rng.choice([[], [], [], ["likely_bogus"], ["stellar"], ["poor_fit"]]),
                "known_class": rng.choice([None] * 7 + ["SN Ia"]),
            }
            peak_in = rng.choice([None, *(rng.uniform(-25, 15) for _ in range(5))])
            if peak_in is not None:
                weights = {each: rng.random() ** 8 for each in CLASSES}
                fields |= odds(**{k: w / sum(weights.values()) for k, w in weights.items()})
                bands = {f"{name.partition(':')[0]}_{k}": rng.uniform(16, 23) for k in "gr"}
                fields["outlook"] = outlook(JULY_4 - ago, bands, rng.uniform(-0.1, 0.1))
                fields["status"] = rng.choice(["ok", "ok", "too_few_points"])
                fields["oddity"] = rng.random() ** 0.2
            packets.append(packet(name, ago, peak_in, JULY_4, **place, **fields))
    return rng.sample(packets, len(packets))


def random_choices(rng, mjd):
    """A site or none, a night near that time or none, a few cuts and an order."""
    cuts = {
        "filter": rng.sample(FILTERS, rng.randint(1, 3)),
        "max_age": rng.choice([1, 9, float("inf")]),
        "near": f"{rng.uniform(0, 360):.3f} {rng.uniform(-50, 50):.3f}",
        "first_after": round(mjd - rng.uniform(0, 20), 3),
        "survey": rng.choice(["ztf", "rubin"]),
        "classes": rng.sample(CLASSES, 3),
        "unclassified": True,
        "younger_than": rng.uniform(2, 20),
        "peak_from": rng.uniform(-15, 0),
        "peak_to": rng.uniform(0, 15),
        "mag_limit": rng.uniform(19, 23),
        "band": rng.choice(BANDS),
        "max_airmass": rng.uniform(1.3, 4),
        "min_hours": rng.choice([0, 2]),
        "twilight": rng.choice([6, 12]),
    }
    choices = dict(rng.sample(sorted(cuts.items()), rng.randint(0, 3)))
    if "near" in choices:
        choices["within"] = rng.uniform(30, 120)
    orders = [*ORDERS, *rng.sample(CLASSES, 2)]
    if rng.random() < 0.8:
        anywhere = f"{rng.uniform(-65, 65):.2f},{rng.uniform(-180, 180):.2f}"
        choices["site"] = rng.choice([rng.choice(sorted(SITES)), anywhere])
        choices["min_moon"] = rng.choice([0, 0, 70])
    else:
        orders.remove("hours")
    if rng.random() < 0.8:
        choices["night"] = dates.date_of(mjd + rng.uniform(-1, 2)).isoformat()
    return {**choices, "sort": rng.choice(orders)}
