"""How often a real catalogue gives real supernovae a host, and how good its redshifts are.

uv run python -m validation.hosts DATA
"""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import pyarrow.parquet as pq

from broker_module.galaxies import chosen_galaxies
from broker_module.model.cosmology import luminosity_distance
from broker_module.photometry import unknown_context


class Matches(NamedTuple):
    n_supernovae: int  # with a position
    hosted: float  # the share of them that get a host
    by_chance: float  # the share of places a degree from them that do
    n_compared: int  # hosts of supernovae that have a redshift of their own; the rest are of these
    within_half_a_mag: float  # in distance modulus
    over_a_mag_off: float
    within_error: float


def match_supernovae(data: Path) -> Matches:
    """ZTF's labelled supernovae, against Mangrove."""
    table = pq.read_table(data / "labelled/ztf_supernovae/metadata.parquet")
    ra, dec, redshift = (table[name].to_numpy() for name in ("ra", "dec", "redshift"))
    placed = np.isfinite(ra)
    ra = ra[placed]
    dec = dec[placed]
    redshift = redshift[placed]
    galaxies = chosen_galaxies(data / "hosts/mangrove.parquet")
    assert galaxies

    def hosts_at(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        context = unknown_context(len(ra))
        galaxies.add_hosts(context, ra % 360, dec)
        return context

    hosts = hosts_at(ra, dec)
    east = 1 / np.cos(np.radians(dec))
    moves = [(east, 0), (-east, 0), (0, 1), (0, -1)]
    beside = np.concatenate([hosts_at(ra + along, dec + up) for along, up in moves])

    compared = np.isfinite(hosts["redshift"]) & (redshift > 0)
    found = hosts[compared]
    true = redshift[compared]
    mags_off = abs(5 * np.log10(luminosity_distance(found["redshift"]) / luminosity_distance(true)))
    return Matches(
        len(ra),
        np.isfinite(hosts["host_offset_arcsec"]).mean(),
        np.isfinite(beside["host_offset_arcsec"]).mean(),
        len(true),
        (mags_off < 0.5).mean(),
        (mags_off > 1).mean(),
        (abs(found["redshift"] - true) < found["redshift_err"]).mean(),
    )


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data: Path) -> None:
    matches = match_supernovae(data)
    click.echo(f"Of {matches.n_supernovae:,} supernovae, {matches.hosted:.1%} get a host.")
    click.echo(f"Of the places a degree away, {matches.by_chance:.2%} do.")
    click.echo(
        f"Of {matches.n_compared:,} hosts' distances, {matches.within_half_a_mag:.0%} are within "
        f"0.5 mag of the supernova's own, {matches.over_a_mag_off:.0%} are over 1 mag off, and "
        f"{matches.within_error:.0%} are within their error."
    )


if __name__ == "__main__":
    main()
