"""A small dust map in the format of Schlegel, Finkbeiner and Davis."""

import numpy as np

SIZE = 128


def ebv_at(longitude, latitude):
    """What the map holds at Galactic coordinates in degrees; it differs between the poles."""
    b = np.radians(latitude)
    return 0.3 + 0.1 * np.sin(b) + 0.1 * np.cos(b) * np.cos(np.radians(longitude))


def write_dust_map(folder):
    from astropy.io import fits
    from astropy.wcs import WCS

    folder.mkdir(parents=True, exist_ok=True)
    for pole, sign in (("ngp", 1), ("sgp", -1)):
        scale = np.degrees(np.sqrt(2)) / (SIZE / 2)  # the equator touches the image's edges
        header = fits.Header()
        header.update(CTYPE1="GLON-ZEA", CTYPE2="GLAT-ZEA", CRVAL1=270.0, CRVAL2=90.0 * sign)
        header.update(CRPIX1=SIZE / 2 + 0.5, CRPIX2=SIZE / 2 + 0.5, LONPOLE=180.0)
        header.update(CD1_1=-scale, CD2_2=scale)
        y, x = np.indices((SIZE, SIZE))
        values = np.nan_to_num(ebv_at(*WCS(header).wcs_pix2world(x, y, 0)))
        fits.writeto(folder / f"SFD_dust_4096_{pole}.fits", values.astype("f4"), header)
    return folder
