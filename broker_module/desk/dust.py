"""The choice of a dust map, and the full one of Schlegel, Finkbeiner and Davis (1998)."""

from __future__ import annotations

import warnings
from pathlib import Path

import numpy as np

from broker_module.errors import InputError
from broker_module.model.dust import RECALIBRATION, Dust, coarse_ebv

FILES = ("SFD_dust_4096_ngp.fits", "SFD_dust_4096_sgp.fits")


def chosen_dust(choice: str | Path | None) -> Dust | None:
    """The map that a user names: the coarse one by default, `none`, or the full map's folder."""
    if not choice:
        return coarse_ebv
    return None if str(choice).lower() == "none" else DustMap(choice)


class DustMap:
    """Called with arrays of ICRS `ra` and `dec` in degrees, it gives E(B-V); NaN for no position.

    `folder` holds the map's two files, or their folder `sfd`. Nothing is ever downloaded.
    """

    def __init__(self, folder: str | Path) -> None:
        places = (Path(folder).expanduser(), Path(folder).expanduser() / "sfd")
        home = next((p for p in places if all((p / name).is_file() for name in FILES)), None)
        if home is None:
            raise InputError(f"{folder} is no dust map: it must hold {' and '.join(FILES)}")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # that dustmaps has no settings, which we never use
                from dustmaps.sfd import SFDQuery
        except ImportError as error:
            raise InputError("a dust map needs the `dust` extra of rainbow-broker") from error
        try:
            self._query = SFDQuery(map_dir=str(home))
        except (OSError, TypeError, ValueError) as error:
            raise InputError(f"cannot read the dust map in {home}: {error}") from error

    def __call__(self, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        from astropy.coordinates import SkyCoord

        ra, dec = np.broadcast_arrays(np.asarray(ra, float), np.asarray(dec, float))
        ebv = np.full(ra.shape, np.nan)
        placed = np.isfinite(ra) & (abs(dec) <= 90)
        if placed.any():
            ebv[placed] = RECALIBRATION * self._query(SkyCoord(ra[placed], dec[placed], unit="deg"))
        return ebv
