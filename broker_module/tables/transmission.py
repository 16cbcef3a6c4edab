"""A user's own transmission curve, from a file such as the SVO Filter Profile Service gives."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from broker_module.errors import InputError
from broker_module.model.passbands import Passband

LARGEST_FILE = 20_000_000  # bytes


def read_passband(source: str) -> Passband:
    """From two columns, Angstrom and photon response; or `source` is one wavelength in Angstrom."""
    if re.fullmatch(r"\d+\.?\d*", source):
        return Passband(np.array([float(source)]), np.ones(1))
    path = Path(source)
    if path.stat().st_size > LARGEST_FILE:
        raise InputError(f"{path} is over {LARGEST_FILE:,} bytes: is it a transmission curve?")
    try:
        text = path.read_text(encoding="utf-8-sig")
        data = re.search(r"^[ \t]*\d", text, re.MULTILINE)
        heading = text[: data.start()] if data else text
        if re.search(r"\b(nm|um|micron|nanomet)", heading.replace("_", " "), re.IGNORECASE):
            raise ValueError("its heading names another unit")
        if not data:
            raise ValueError("it has no numbers")
        curve = np.loadtxt(re.sub("[,;]", " ", text[data.start() :]).splitlines(), ndmin=2)
        if curve.shape[1] != 2:
            raise ValueError(f"it has {curve.shape[1]}")
        return Passband(*curve.T)
    except ValueError as error:
        raise InputError(
            f"{path} must have two columns, wavelength in Angstrom and transmission: {error}"
        ) from error
