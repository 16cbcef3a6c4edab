"""The data folder: which of its parts are missing, and how each is made from its downloads."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Callable, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from broker_module.output import replacing
from broker_module.training.datasets.public import (
    forced,
    hosts,
    rare,
    rubin,
    rubin_objects,
    simulated,
    surveys,
    windows,
    ztf,
)
from broker_module.training.datasets.public.catalogue import Download
from broker_module.training.datasets.public.download import Downloader, distinct
from broker_module.training.datasets.public.formats import Files
from broker_module.training.datasets.public.matches import MATCHED_COLUMN
from broker_module.training.datasets.public.tables import METADATA, Products

DOWNLOADS = ".downloads"  # holds what has arrived until every part that was asked for is whole


class Recipe(NamedTuple):
    """How a part is made from the files that are not saved as they come."""

    folder: str
    build: Callable[[Files], Products]
    last_file: str = METADATA  # is written last, and so marks a whole part
    column: str = ""  # a `last_file` without this column is out of date
    needs: tuple[str, ...] = ()  # earlier parts, whose `metadata` joins its files


_ZTF_SETS = ("ztf_supernovae", "tde_alerts", "tde_forced", "ztf_non_ia", "ztf_windows", "ztf_agn")
_RECIPES = {
    "deep_field": Recipe("rubin_alerts", rubin.deep_field, rubin.DEEP_FIELD),
    "ztf_supernovae": Recipe("labelled/ztf_supernovae", ztf.ztf_supernovae, column=MATCHED_COLUMN),
    "ztf_non_ia": Recipe("labelled/ztf_non_ia", ztf.ztf_non_ia, column=MATCHED_COLUMN),
    "tde_alerts": Recipe("labelled/tde_alerts", ztf.tde_alerts, column=MATCHED_COLUMN),
    "ztf_windows": Recipe("labelled/ztf_windows", windows.ztf_windows, column="first_alert_mjd"),
    "ztf_agn": Recipe("labelled/ztf_agn", ztf.ztf_agn),
    "tde_forced": Recipe("labelled/tde_forced", forced.tde_forced, column="ztf_id"),
    "deep_snia": Recipe("labelled/deep_snia", forced.deep_snia),
    "atlas_bright": Recipe("labelled/atlas_bright", forced.atlas_bright),
    "bts": Recipe("real_sne/ztf_bts", surveys.bts),
    "yse": Recipe("real_sne/yse_dr1", surveys.yse),
    "slsn": Recipe("real_sne/slsn_catalog", surveys.slsn),
    "slsn_temperatures": Recipe("expected", surveys.slsn_temperatures, surveys.TEMPERATURES),
    "mallorn": Recipe("labelled/mallorn", simulated.mallorn),
    "plasticc": Recipe("plasticc", simulated.plasticc),
    "elasticc": Recipe("elasticc", simulated.elasticc, "alerts_tutorial_class113.parquet"),
    "kilonovae": Recipe("templates", simulated.kilonovae, simulated.KILONOVAE),
    "rubin_2026": Recipe("labelled/rubin_2026", rubin_objects.rubin_2026),
    "fast": Recipe("labelled/fast", rare.fast),
    "grb_afterglows": Recipe("rare/grb_afterglows", rare.grb_afterglows),
    "iib_double_peaked": Recipe("rare/iib_double_peaked", rare.iib_double_peaked),
    "ztf_hosts": Recipe(
        "hosts", hosts.ztf_hosts, hosts.ZTF_HOSTS, needs=(*_ZTF_SETS, "bts", "slsn")
    ),
    "galaxies": Recipe("hosts", hosts.galaxies, hosts.MANGROVE),
}


def with_needs(parts: Collection[str]) -> set[str]:
    """These parts, and those that they are made from."""
    return set(parts).union(*(_RECIPES[part].needs for part in parts if part in _RECIPES))


def missing(folder: Path, downloads: Sequence[Download]) -> list[Download]:
    """The downloads that the data folder lacks, or lacks the product of."""
    made = {part for part, recipe in _RECIPES.items() if _is_made(folder, recipe)}

    def is_there(download: Download) -> bool:
        return (folder / download.saved_as).exists() if download.saved_as else download.part in made

    return [download for download in downloads if not is_there(download)]


def size_of(downloads: Sequence[Download]) -> int:
    """The bytes to fetch."""
    return sum(download.size for download in distinct(downloads))


def add_part(folder: Path, downloads: Sequence[Download], downloader: Downloader) -> None:
    """Write one part in the data folder, from its fetched downloads."""
    ingredients: dict[str, bytes] = {}
    for download in downloads:
        files = downloader.files(download)
        if download.saved_as:
            (contents,) = files.values()
            _save(contents, folder / download.saved_as)
        else:
            ingredients |= files
    if ingredients:
        recipe = _RECIPES[downloads[0].part]
        for need in recipe.needs:
            path = f"{_RECIPES[need].folder}/{METADATA}"
            ingredients[path] = (folder / path).read_bytes()
        products = recipe.build(ingredients)
        for name in sorted(products, key=lambda name: name == recipe.last_file):
            _save(products[name], folder / recipe.folder / name)


def _is_made(folder: Path, recipe: Recipe) -> bool:
    path = folder / recipe.folder / recipe.last_file
    return path.exists() and (not recipe.column or recipe.column in pq.read_schema(path).names)


def _save(product: pa.Table | bytes, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        if isinstance(product, bytes):
            partial.write_bytes(product)
        else:
            # The older pages, so that every supported pyarrow reads them.
            pq.write_table(product, partial, compression="zstd", data_page_version="1.0")
