"""Observatories, by name or by coordinates."""

from __future__ import annotations

import re
from typing import NamedTuple

from broker_module.errors import InputError


class Site(NamedTuple):
    """A place on Earth: geodetic degrees, north and east positive, and metres above the sea."""

    name: str
    latitude: float
    longitude: float
    height: float = 0.0


SITES = {
    "apo": Site("Apache Point", 32.780, -105.820, 2788),
    "calar-alto": Site("Calar Alto", 37.224, -2.546, 2168),
    "ctio": Site("Cerro Tololo", -30.169, -70.806, 2207),
    "hanle": Site("Hanle", 32.779, 78.964, 4500),
    "kitt-peak": Site("Kitt Peak", 31.963, -111.600, 2120),
    "la-palma": Site("La Palma", 28.758, -17.880, 2327),
    "la-silla": Site("La Silla", -29.257, -70.730, 2347),
    "las-campanas": Site("Las Campanas", -29.015, -70.692, 2380),
    "lick": Site("Lick", 37.341, -121.643, 1283),
    "lijiang": Site("Lijiang", 26.695, 100.030, 3193),
    "maunakea": Site("Maunakea", 19.826, -155.474, 4145),
    "mcdonald": Site("McDonald", 30.672, -104.022, 2075),
    "pachon": Site("Cerro Pachón", -30.241, -70.737, 2722),
    "palomar": Site("Palomar", 33.356, -116.865, 1712),
    "paranal": Site("Paranal", -24.627, -70.404, 2635),
    "siding-spring": Site("Siding Spring", -31.273, 149.062, 1165),
    "sutherland": Site("Sutherland", -32.379, 20.811, 1798),
}
_TELESCOPES = {
    "maunakea": ("keck", "subaru", "gemini-north"),
    "pachon": ("rubin", "soar", "gemini-south", "cerro-pachon"),
    "paranal": ("vlt", "vista", "4most"),
    "la-silla": ("ntt",),
    "la-palma": ("not", "gtc", "wht", "orm"),
    "las-campanas": ("magellan",),
    "sutherland": ("salt", "saao"),
}
_NUMBER = r"([-+]?\d+(?:\.\d*)?)"
_COORDINATES = re.compile(
    rf"{_NUMBER}°?\s*([ns]?)[\s,]+{_NUMBER}°?\s*([ew]?)(?:[\s,]+{_NUMBER}\s*m?)?", re.IGNORECASE
)


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


_BY_LETTERS = {
    _letters(name): site
    for key, site in SITES.items()
    for name in (key, site.name, *_TELESCOPES.get(key, ()))
}


def site_of(text: str) -> Site:
    """A named site, or `LATITUDE,LONGITUDE[,HEIGHT]` such as `19.8,-155.5` or `31S 149E`."""
    if _letters(text) in _BY_LETTERS:
        return _BY_LETTERS[_letters(text)]
    match = _COORDINATES.fullmatch(text.strip().replace("\N{MINUS SIGN}", "-"))
    if not match:
        raise InputError(
            f"unknown site {text!r:.60}: give LATITUDE,LONGITUDE in degrees, east positive, "
            f"or one of {', '.join(SITES)}"
        )
    north, north_or_south, east, east_or_west, metres = match.groups()
    latitude = -abs(float(north)) if north_or_south.lower() == "s" else float(north)
    longitude = -abs(float(east)) if east_or_west.lower() == "w" else float(east)
    height = float(metres or 0)
    if abs(latitude) > 90 or abs(longitude) > 360 or not -500 < height < 10_000:
        raise InputError(
            f"the site {text!r:.60} is not on Earth: give the latitude (-90 to 90), "
            "then the longitude, then any height in metres"
        )
    if abs(longitude) > 180:
        longitude = (longitude + 180) % 360 - 180
    name = f"{abs(latitude):g}°{'NS'[latitude < 0]} {abs(longitude):g}°{'EW'[longitude < 0]}"
    return Site(name, latitude, longitude, height)
