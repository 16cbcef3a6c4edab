"""Real sources with their surroundings, and made-up ones on the nights of real ones."""

from typing import Callable, NamedTuple, Optional

import numpy as np
import pyarrow.parquet as pq

from broker_module.model.dust import locate
from broker_module.model.rainbow import DEFAULT_MODEL
from broker_module.photometry import (
    BANDS,
    DETECTION,
    DETECTION_SNR,
    FORCED,
    LIMIT,
    POINT,
    flux_of,
    unknown_context,
)
from broker_module.training.datasets import load
from broker_module.training.datasets.sample import records
from broker_module.training.datasets.tables import read_set

WAVELENGTHS = np.array([band.effective_wavelength for band in DEFAULT_MODEL.bands.values()])
CALIBRATION = 0.02  # of the flux: added to each error
BEFORE_DAYS = 30.0  # the nights that are kept around an explosion
AFTER_DAYS = 25.0
# Sources that are spread evenly lie this far above a limit, on average.
EUCLIDEAN_MAG = 1 / (0.6 * np.log(10))

# The names that two tables have for a context's fields
_IN_ALERTS = {
    "star_score": "sgscore1",
    "nearest_source_arcsec": "distpsnr1",
    "reference_arcsec": "distnr",
    "reference_mag": "magnr",
    "earliest_mjd": "first_alert_mjd",
    "n_earlier": "ndethist",
}
_PAST = ("earliest_mjd", "n_earlier")


class Source(NamedTuple):
    points: np.ndarray  # POINT
    place: np.ndarray  # one CONTEXT row: only what follows from the position
    surroundings: dict  # further fields of the context; empty if none are known
    true_flux: Optional[Callable] = None  # of (MJD, band), if it was made up


def place_at(ra, dec):
    place = unknown_context(1)
    locate(place, [ra], [dec])
    return place


def surroundings_by_id(data):
    """What ZTF's alerts say of each source, or else its nearest source in FLEET's table."""
    found = {}
    for row in pq.read_table(data / "hosts" / "ztf_hosts.parquet").to_pylist():
        if row["nearest_arcsec"] is not None:
            found[row["object_id"]] = {
                "star_score": 1 - row["nearest_galaxy_score"],
                "nearest_source_arcsec": row["nearest_arcsec"],
                "reference_arcsec": row["nearest_arcsec"],
                "reference_mag": row["nearest_mag_r"],
            }
    for row in pq.read_table(data / "labelled" / "ztf_windows" / "metadata.parquet").to_pylist():
        if row["sgscore1"] is not None:
            found[row["object_id"]] = {ours: row[theirs] for ours, theirs in _IN_ALERTS.items()}
    return found


def real_sources(sample, wanted, surroundings):
    return [
        Source(
            sample.curve(i),
            place_at(sample.objects["ra"][i], sample.objects["dec"][i]),
            surroundings.get(sample.objects["object_id"][i], {}),
        )
        for i in np.flatnonzero(wanted)
    ]


def dwarf_novae(data, surroundings, splits):
    """The cataclysmic variables of some splits, but for those known to be of another type."""
    found = {}
    for name in ("ztf_non_ia", "ztf_windows"):
        meta, _ = read_set(data / "labelled" / name)
        subtypes = meta.get("vsx_type", np.full(len(meta["class"]), ""))
        is_dwarf = (subtypes == "") & np.isin(meta["class"], ["CV", "CataclyV*"])
        ids = meta["object_id"][is_dwarf | np.char.startswith(subtypes, "UG")]
        sample = load(data, name)
        wanted = np.isin(sample.objects["object_id"], ids) & np.isin(
            sample.objects["split"], splits
        )
        found.update(
            zip(sample.objects["name"][wanted], real_sources(sample, wanted, surroundings))
        )
    # Most have erupted before, so a past that is not known must not pass for an empty one.
    unknown = dict.fromkeys(_PAST, np.nan)
    return [
        source._replace(surroundings=source.surroundings and {**unknown, **source.surroundings})
        for source in found.values()
    ]


def _sky_noise(points):
    """Each exposure's error without the source, whose own light raises that of a detection."""
    quiet = points["flux_err"][~points["detected"]]
    usual = np.median(quiet) if len(quiet) else points["flux_err"].min()
    return np.where(points["detected"], np.minimum(points["flux_err"], usual), points["flux_err"])


def _observed(recipe, calendar, faintest_mag, forced, rng):
    """A source of the recipe that explodes at any time in a real source's nights."""
    times = calendar.points["mjd"]
    explosion = rng.uniform(times[0] + 3, max(times[-1] - 10, times[0] + 3))
    kept = (times > explosion - BEFORE_DAYS) & (times < explosion + AFTER_DAYS)
    points = calendar.points[kept]
    if np.count_nonzero(points["mjd"] > explosion) < 2:
        return None
    light = recipe(rng, faintest_mag - rng.exponential(EUCLIDEAN_MAG))
    passed = np.exp(-np.nan_to_num(calendar.place["ebv"][0]) * DEFAULT_MODEL.extinction)

    def true_flux(mjd, band):
        return passed[band] * light(mjd - explosion, WAVELENGTHS[band])

    sky = _sky_noise(calendar.points)[kept]
    truth = true_flux(points["mjd"], points["band"])
    points["flux_err"] = np.hypot(sky, CALIBRATION * truth)
    points["flux"] = rng.normal(truth, points["flux_err"])
    points["detected"] = points["flux"] > DETECTION_SNR * sky
    points["kind"] = np.where(points["detected"], DETECTION, FORCED if forced else LIMIT)
    limits = points["kind"] == LIMIT
    points["flux"][limits] = DETECTION_SNR * sky[limits]
    points["flux_err"][limits] = sky[limits]
    host = {name: value for name, value in calendar.surroundings.items() if name not in _PAST}
    return Source(points, calendar.place, host, true_flux)


def made_up(recipe, calendars, faintest_mag, forced, count, rng):
    """Sources with two detections or more, each in the place and host of a real one."""
    found = []
    while len(found) < count:
        source = _observed(
            recipe, calendars[rng.integers(len(calendars))], faintest_mag, forced, rng
        )
        if source and source.points["detected"].sum() >= 2:
            found.append(source)
    return found


def without_host(source, rng):
    """As an afterglow appears to ZTF: the nearest catalogued source has nothing to do with it."""
    arcsec = rng.rayleigh(7)
    unrelated = {
        "star_score": rng.choice([0.03, 0.5, 0.98]),
        "nearest_source_arcsec": arcsec,
        "reference_arcsec": arcsec,
        "reference_mag": rng.normal(20.5, 1.3),
    }
    return source._replace(surroundings=unrelated)


def replayed(data, name, survey, letters, depth, dimming=0.0):
    """A real fast transient as a survey would have it: one point a band and night, to its depth."""
    meta, rows = read_set(data / "labelled" / "fast")
    own = np.flatnonzero((rows["object_id"] == name) & np.isin(rows["band"], list(letters)))
    own = own[np.argsort(rows["mjd"][own], kind="stable")]
    rows = {column: values[own] for column, values in rows.items()}
    gain = flux_of(dimming) / flux_of(0)
    sky = flux_of(depth) / DETECTION_SNR
    detected = gain * rows["flux"] > DETECTION_SNR * sky
    limit = np.fmax(gain * flux_of(rows["limit_mag"].astype(float)), DETECTION_SNR * sky)
    points = records(
        POINT,
        mjd=rows["mjd"],
        flux=np.where(detected, gain * rows["flux"], limit),
        flux_err=np.where(detected, np.fmax(gain * rows["flux_err"], sky), limit / DETECTION_SNR),
        band=[BANDS.index(f"{survey}_{letter}") for letter in rows["band"]],
        kind=np.where(detected, DETECTION, LIMIT),
        detected=detected,
    )
    nights = np.floor(points["mjd"] + 0.25) * len(BANDS) + points["band"]
    points = points[np.sort(np.unique(nights, return_index=True)[1])]
    (row,) = np.flatnonzero(meta["object_id"] == name)
    return Source(points, place_at(meta["ra"][row], meta["dec"][row]), {})
