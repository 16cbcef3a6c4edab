"""Rebuild broker_module/model/dust.npz from the HEALPix copy of the SFD map in gdpyc.

    uv pip install --no-deps --target FOLDER gdpyc==1.2
    uv run python scripts/resample_dust.py FOLDER

docs/models.md credits the map.
"""

import sys
from pathlib import Path

import healpy
import numpy as np
from astropy.coordinates import angular_separation

from broker_module.model.dust import MAP_FILE, MAP_UNIT, STEP_DEGREES

# The map holds these galaxies' own dust too. Longitude, latitude and radius in degrees, then the
# foreground's E(B-V) from appendix C of Schlegel, Finkbeiner & Davis (1998).
GALAXIES = {
    "LMC": (280.47, -32.89, 5.5, 0.075),
    "SMC": (302.80, -44.30, 3.0, 0.037),
    "M31": (121.17, -21.57, 2.0, 0.062),
}

if __name__ == "__main__":
    published = healpy.read_map(Path(sys.argv[1], "gdpyc/data/dust_ebv_SFD_healpix_lowres.fits"))
    longitude, latitude = np.meshgrid(
        np.arange(0, 360 + STEP_DEGREES, STEP_DEGREES),
        np.arange(-90, 90 + STEP_DEGREES, STEP_DEGREES),
    )
    ebv = healpy.get_interp_val(published, longitude, latitude, lonlat=True)
    for *centre, radius, foreground in GALAXIES.values():
        distance = angular_separation(*np.radians([longitude, latitude]), *np.radians(centre))
        ebv[np.degrees(distance) < radius] = foreground
    np.savez_compressed(MAP_FILE, sfd=np.rint(ebv / MAP_UNIT).astype(np.uint16))
