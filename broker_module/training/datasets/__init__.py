"""The public sets of light curves, read from a data folder (docs/data.md has its layout)."""

from __future__ import annotations

from functools import cache, partial
from itertools import compress
from operator import attrgetter
from pathlib import Path
from typing import Callable, NamedTuple

import numpy as np
import pyarrow.parquet as pq

from broker_module.errors import InputError
from broker_module.training.datasets.catalogs import read_bts, read_hsf, read_slsn, read_yse
from broker_module.training.datasets.classes import group_of
from broker_module.training.datasets.labelled import LABELLED, read_labelled
from broker_module.training.datasets.public.catalogue import aliases
from broker_module.training.datasets.sample import Sample
from broker_module.training.datasets.simulations import read_elasticc, read_plasticc
from broker_module.training.datasets.split import held_out_half, split_of
from broker_module.training.datasets.tables import columns_of, same_place

SETS: dict[str, tuple[str, Callable[[Path], Sample]]] = {
    "bts": ("real_sne/ztf_bts", read_bts),
    "yse": ("real_sne/yse_dr1", read_yse),
    "slsn": ("real_sne/slsn_catalog", read_slsn),
    "hsf": ("real_sne/hsf_atlas_ztf", read_hsf),
    "plasticc": ("plasticc", read_plasticc),
    "plasticc_test": ("plasticc", partial(read_plasticc, name="plasticc_test", prefix="test5000_")),
    "elasticc": ("elasticc", read_elasticc),
    **{name: (f"labelled/{name}", read_labelled) for name in LABELLED},
}
_FILES = {"hsf": "*/all.phot", "plasticc_test": "test5000_*", "elasticc": "alerts_tutorial_*"}
HOSTS = "hosts/ztf_hosts.parquet"
SIMULATED = ("plasticc", "plasticc_test", "elasticc", "mallorn")

_NEIGHBOURS = 10  # on each side in declination, among which a source's other names are sought


class _Place(NamedTuple):
    object_id: str
    ra: float
    dec: float


def present(data: Path) -> list[str]:
    """The names of the sets that the folder holds."""
    return [
        name
        for name, (place, _) in SETS.items()
        if any((data / place).glob(_FILES.get(name, "metadata.parquet")))
    ]


def load(data: str | Path, name: str) -> Sample:
    """One of SETS from the data folder, with each object's broad class and split."""
    place, reader = SETS[name]
    if not Path(data, place).is_dir():
        raise InputError(f"{data} has no {place} folder")
    return classified(reader(Path(data, place)), Path(data))


def _metadata(data: Path, name: str) -> dict[str, np.ndarray]:
    path = data / SETS[name][0] / "metadata.parquet"
    return columns_of(pq.read_table(path)) if path.is_file() else {}


@cache
def common_names(data: Path) -> dict[str, str]:
    """The IAU name, which decides the split, of each source that the sets also call otherwise."""
    names: dict[str, str] = {}
    places: list[_Place] = []
    if bts := _metadata(data, "bts"):
        names.update(zip(bts["object_id"], (name[2:] for name in bts["IAUID"])))
    if slsn := _metadata(data, "slsn"):
        names.update(zip(slsn["object_id"], slsn["object_id"]))
        places += map(_Place, slsn["object_id"], slsn["RA_deg"], slsn["DEC_deg"])
    for meta in filter(None, (_metadata(data, name) for name in LABELLED)):
        ids = meta["object_id"]
        for own, iau, ztf in zip(ids, meta["iau_name"], meta.get("ztf_id", ids)):
            if isinstance(iau, str) and iau:
                names[own] = names.setdefault(ztf or own, iau)
        places += map(_Place, ids, meta["ra"].astype(float), meta["dec"].astype(float))
    for own, alias in aliases().items():
        names.setdefault(own, names.get(alias, alias))

    # A source with no such name takes that of another at its position.
    places = sorted((place for place in places if np.isfinite(place.dec)), key=attrgetter("dec"))
    ras = np.array([place.ra for place in places])
    decs = np.array([place.dec for place in places])
    for i, place in enumerate(places):
        if place.object_id in names:
            continue
        near = slice(max(i - _NEIGHBOURS, 0), i + _NEIGHBOURS)
        for other in compress(places[near], same_place(place.ra, place.dec, ras[near], decs[near])):
            if other.object_id in names:
                names.setdefault(place.object_id, names[other.object_id])
    return names


def _add_nearest_sources(objects: np.ndarray, data: Path) -> None:
    """FLEET's nearest catalogued source, for the objects of which no alert gave one."""
    if not (data / HOSTS).is_file():
        return
    hosts = columns_of(pq.read_table(data / HOSTS))
    names = np.array([common_names(data).get(name, name) for name in hosts["object_id"]])
    _, ours, theirs = np.intersect1d(objects["name"], names, return_indices=True)
    lacking = np.isnan(objects["nearest_source_arcsec"][ours])
    objects["nearest_source_arcsec"][ours[lacking]] = hosts["nearest_arcsec"][theirs[lacking]]
    objects["star_score"][ours[lacking]] = 1 - hosts["nearest_galaxy_score"][theirs[lacking]]


def classified(sample: Sample, data: Path) -> Sample:
    """Fill in `group` and `split`, and what other files know of an object in whichever set."""
    objects = sample.objects
    common = common_names(data)
    objects["name"] = [common.get(name, name) for name in objects["name"]]
    held_out: frozenset[str] = frozenset()
    if yse := _metadata(data, "yse"):
        held_out = held_out_half(yse["object_id"][yse["spec_class_broad"] == "SN Ia"])
        _, ours, theirs = np.intersect1d(objects["name"], yse["object_id"], return_indices=True)
        lacking = np.isnan(objects["fitted_peak_mjd"][ours])
        objects["fitted_peak_mjd"][ours[lacking]] = yse["bayesn_t0"][theirs[lacking]]
        objects["fitted_peak_err"][ours[lacking]] = yse["bayesn_t0_err"][theirs[lacking]]
    _add_nearest_sources(objects, data)
    objects["group"] = group_of(objects["label"])
    # PLAsTiCC's own test set stays one.
    objects["split"] = (
        "test" if sample.name == "plasticc_test" else split_of(objects["name"], held_out)
    )
    return sample
