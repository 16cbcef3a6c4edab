"""The three images that a full packet's alert carries, as grey levels."""

from __future__ import annotations

import io
import warnings
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

MAX_BYTES = 2 << 20  # of an image, unpacked. Rubin's largest are a tenth of this
_GZIP_MAGIC = b"\x1f\x8b"


class Cutouts(NamedTuple):
    """FITS files, which ZTF compresses."""

    science: bytes | None
    template: bytes | None
    difference: bytes | None


def cutouts_of(packets: Iterable[Mapping[str, Any]]) -> dict[int, Cutouts]:
    """The cutouts of the full packets that have any, by `alert_id`."""
    found = {}
    for packet in packets:
        if alert := packet.get("alert"):
            images = [_stamp(alert.get(f"cutout{name.title()}")) for name in Cutouts._fields]
            if any(images):
                found[packet["alert_id"]] = Cutouts(*images)
    return found


def grey_levels(image: bytes | None) -> list[list[int]] | None:
    """Rows of pixels from 0 to 255, as the file orders them; None if it cannot be read."""
    from astropy.io import fits

    if not image:
        return None
    try:
        if image.startswith(_GZIP_MAGIC):
            image = zlib.decompressobj(wbits=31).decompress(image, MAX_BYTES)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # ZTF's headers do not quite follow the standard
            with fits.open(io.BytesIO(image), ignore_missing_simple=True) as file:
                if file[0].size > len(image):
                    return None
                pixels = np.array(file[0].data, float)
    except Exception:  # astropy's errors share no base
        return None
    measured = pixels[np.isfinite(pixels)]
    if pixels.ndim != 2 or not measured.size:
        return None
    # Linear through the noise and logarithmic above it, so that a host and a bright core both show.
    low, sky, high = np.percentile(measured, [16, 50, 99.9])
    noise = (sky - low) or (high - sky) or 1.0
    stretched = np.arcsinh((np.nan_to_num(pixels, nan=sky) - sky) / (3 * noise))
    black, white = np.arcsinh([-1, max(high - sky, 6 * noise) / (3 * noise)])
    return np.rint(255 * ((stretched - black) / (white - black)).clip(0, 1)).astype(int).tolist()


def _stamp(cutout: Any) -> bytes | None:
    """ZTF wraps the file in a record; Rubin does not."""
    data = cutout.get("stampData") if isinstance(cutout, dict) else cutout
    return data if isinstance(data, bytes) and len(data) <= MAX_BYTES else None
