"""`fit_table` and `fit` beside light-curve, on objects that nothing was tuned on."""

import contextlib
import warnings
from functools import cache, partial

import numpy as np
import pyarrow as pa
from light_curve import RainbowFit

import broker_module as rb
from benchmarks import alerts, peer
from benchmarks.catalogue import random_places, usual_catalogue
from benchmarks.timing import against, beside, duration, in_turn, on_cores, row, warm
from broker_module.alerts.decoder import Decoder
from broker_module.history.store import without_history
from broker_module.model.passbands import built_in
from broker_module.photometry import BANDS, FORCED, LIMIT, POINT
from broker_module.results.stages import fit_curves
from broker_module.simulation.observing import CADENCES
from broker_module.simulation.sources import agn, sn_ia, variable_star
from broker_module.training.datasets.sample import join
from validation.dirty import side

# Each of our terms, and light-curve's like one
ALIKE = {
    "sigmoid+constant": ("sigmoid", "constant", "planck"),
    "bazin+constant": ("bazin", "constant", "planck"),
    "linexp": ("linexp", "sigmoid", "planck"),
    "doublexp": ("doublexp", "sigmoid", "planck"),
    "delayed_logistic": ("bazin", "delayed_sigmoid", "planck"),
    "planck_uv": ("bazin", "sigmoid", "blanketed"),
    "baselines": ("bazin", "sigmoid", "planck"),
}


@cache
def bts(data):
    sample = side(data, "bts")
    return [sample.curve(i) for i in range(len(sample.objects))]


def _of_alerts(messages):
    points, offsets = without_history(Decoder().decode(messages).alerts).curves
    return np.split(points, offsets[1:-1])


def cases(data):
    forced = _of_alerts(alerts.ztf_messages(data, 1000, forced=True))
    deep = sorted(_of_alerts(alerts.rubin_messages(data, 107)), key=len)[-20:]
    return {
        "BTS curves": bts(data),
        "5 points (light-curve: 8)": [curve[:5] for curve in bts(data)],
        "ZTF with forced photometry": forced,
        "Rubin deep field": deep,
        "2,000 points": [denser(curve, 2000) for curve in bts(data)[:40]],
        "2,000 points, every night": [nightly(seed, 2000) for seed in range(40)],
        "A variable source over 300 nights": [variable(seed, 300) for seed in range(40)],
    }


def denser(curve, count):
    """`count` points that scatter around a curve's own, each within two days of one."""
    rng = np.random.default_rng(0)
    points = np.resize(curve, count)
    points["mjd"] += rng.uniform(-2, 2, count)
    points["flux"] = rng.normal(points["flux"], points["flux_err"])
    return points[np.argsort(points["mjd"])]


def nightly(seed, count):
    """A simulated SN Ia's forced photometry, at random times over four months."""
    rng, points = np.random.default_rng(seed), np.zeros(count, POINT)
    points["mjd"], points["kind"] = np.sort(rng.uniform(59_970, 60_090, count)), FORCED
    points["band"] = rng.choice([BANDS.index("ztf_g"), BANDS.index("ztf_r")], count)
    flux = sn_ia(rng, 60_000, 18).flux(points["mjd"], points["band"])
    points["flux_err"] = np.hypot(5000, 0.02 * flux)
    points["flux"] = rng.normal(flux, points["flux_err"])
    return points


def variable(seed, n_nights):
    """A star's or a nucleus's forced photometry on so many nights, in two of Rubin's bands each."""
    rng, points = np.random.default_rng(seed), np.zeros(2 * n_nights, POINT)
    nights = 60_000 + np.sort(rng.choice(2 * n_nights, n_nights, replace=False))
    first_visits = nights + rng.uniform(0, 0.3, n_nights)
    points["mjd"], points["kind"] = np.add.outer(first_visits, [0, 0.02]).ravel(), FORCED
    points["band"] = rng.choice(CADENCES["lsst"].pairs, n_nights).ravel()
    source = (variable_star, agn)[seed % 2](rng, 60_000, 21)
    flux = source.flux(points["mjd"], points["band"])
    points["flux_err"] = np.hypot(np.median(abs(flux)) / 10, 0.015 * flux)
    points["flux"] = rng.normal(flux, points["flux_err"])
    return points


def arrays(curve):
    curve = curve[curve["kind"] != LIMIT]
    numbers = (curve[name].copy() for name in ("mjd", "flux", "flux_err"))
    return *numbers, np.array(BANDS)[curve["band"]]


def table(curves, n_points=0):
    """The curves as a user's table with text ids, repeated as other objects up to `n_points`."""
    parts = [arrays(curve) for curve in curves]
    parts *= max(round(n_points / sum(len(part[0]) for part in parts)), 1)
    ids = np.repeat([f"ZTF{k:09}" for k in range(len(parts))], [len(part[0]) for part in parts])
    columns = zip(("mjd", "flux", "flux_err", "band"), map(np.concatenate, zip(*parts)))
    return pa.table({"object_id": ids, **dict(columns)}), len(parts)


def _for_peer(curves, count, fewest=peer.MIN_POINTS):
    enough = [one for one in map(arrays, curves) if len(one[0]) >= fewest]
    return enough[:: max(len(enough) // count, 1)][:count]


def _placed(points):
    """The table with a position for each object."""
    ids = points["object_id"].combine_chunks().dictionary_encode()
    ra, dec = random_places(np.random.default_rng(0), len(ids.dictionary))
    owners = ids.indices.to_numpy()
    return points.append_column("ra", [ra[owners]]).append_column("dec", [dec[owners]])


def _copy(*tables):
    """Read and write each byte of these tables once."""
    for each in tables:
        pa.concat_batches(each.to_batches())


def default_model(data, size, other):
    """With positions, and so with dust and a search for the host."""
    galaxies = usual_catalogue()
    for name, curves in cases(data).items():
        like = [curve[:8] for curve in bts(data)] if name.startswith("5") else curves
        (points, count), singles = table(curves, 60 * size), [arrays(curve) for curve in curves]
        points = _placed(points)
        fit_table = partial(rb.fit_table, points, galaxies=galaxies)
        theirs, together, singly, least, *others = beside(
            lambda one: peer.fit(*one),
            _for_peer(like, size // 50),
            fit_table,
            lambda singles=singles: [rb.fit(*one).peak_mjd for one in singles],
            partial(_copy, points, fit_table()),
            *other.jobs("rb.fit_table(points)", points=points),
        )
        others = [seconds / count for seconds in others]
        against("`fit_table`", name, together / count, theirs, others, least / count)
        against("one `rb.fit`, no position", name, singly / len(singles), theirs)


def other_models(data, size):
    curves = [curve for curve in bts(data) if len(set(curve["band"])) == 2]
    wavelengths = {name: built_in()[name].effective_wavelength for name in ("ztf_g", "ztf_r")}
    for name, terms in ALIKE.items():
        twin = RainbowFit.from_angstrom(
            wavelengths,
            with_baseline=name == "baselines",
            optimizer="least_squares",
            **dict(zip(("bolometric", "temperature", "spectral"), terms)),
        )

        def theirs(one, twin=twin):
            with warnings.catch_warnings(), contextlib.suppress(RuntimeError, ValueError):
                warnings.simplefilter("ignore")
                twin.fit_and_get_errors(*one)

        points, count = table(curves, 10 * size)
        inputs = _for_peer(curves, size // 100, fewest=10)
        times, ours = beside(theirs, inputs, partial(rb.fit_table, points, model=name))
        against("`fit_table`", f"BTS, `{name}`", ours / count, times)


def scaling(data, size):
    def fit(points, cores=1):
        with on_cores(cores):
            rb.fit_table(points)

    curves = bts(data)
    (usual, few), (large, many) = (table(curves, 30 * size * factor) for factor in (1, 10))
    short, long = (table([denser(c, count) for c in curves[:200]])[0] for count in (200, 2000))
    jobs = [partial(fit, points) for points in (usual, large, short, long)]
    usual, one_thread, short, long, two_threads = in_turn(*jobs, partial(fit, large, 2))
    ratio, growth = one_thread / two_threads, one_thread / usual * 10 * few / many
    row("`fit_table`, two threads against one", f"{ratio:.2f} times as fast")
    row("`fit_table`, ten times the objects", f"{growth:.1f} times the time")
    row("`fit_table`, ten times the points", f"{long / short:.1f} times the time")


def floor(data, size):
    """The fit beside numpy's time for the exponentials that it takes, and the forecast's share."""
    from broker_module.results.stages import forecast

    points, n_objects = table(bts(data), 30 * size)
    fits = fit_curves(join(bts(data) * (n_objects // len(bts(data)))))
    records = fits.records
    whole, added = in_turn(partial(rb.fit_table, points), partial(forecast, fits))
    whole, added = whole / n_objects, added / n_objects
    count = 3 * np.mean(records["n_evaluations"] * records["n_nights"])
    x = np.linspace(-5, 5, 4096)
    least = count * warm(np.exp, x, repeats=101) / len(x)
    needs = f"{duration(least)} for its {count:.0f} exponentials"
    row("`fit_table`, a BTS curve", f"{duration(whole)}: {whole / least:.0f} times {needs}")
    row("The forecast within it", f"{duration(added)}, adding {added / (whole - added):.0%}")
