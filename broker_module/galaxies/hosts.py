"""What a host adds to all that is known of a source."""

from __future__ import annotations

import numpy as np

from broker_module.galaxies.index import Index
from broker_module.galaxies.matching import NO_HOST, choose_hosts
from broker_module.schema.fields import REDSHIFT_ORIGINS

SOURCES_AT_ONCE = 1000
DENYING_SIGMA = 2.0
UNDER_SOURCE_ARCSEC = 1.5  # Fink's photometric redshift is that of a galaxy this near
_DECIMALS = 7  # of a redshift, so that a catalogue's 0.03 does not come back as 0.029999999

_PHOTOMETRIC, _MANGROVE, _HOST = map(REDSHIFT_ORIGINS.index, ("photometric", "mangrove", "host"))


class Galaxies:
    """A catalogue, as `chosen_galaxies` opens it. Threads may share one."""

    def __init__(self, index: Index) -> None:
        self._index = index

    def add_hosts(self, context: np.ndarray, ra: np.ndarray, dec: np.ndarray) -> None:
        """Give each CONTEXT row its host, and the host's redshift unless it has a better one.

        A host from an earlier match is forgotten. Known stars and asteroids get none.
        """
        context["host_name"] = b""
        context["host_offset_arcsec"] = np.nan
        earlier = context["redshift_origin"] == _HOST
        context["redshift"][earlier] = np.nan
        context["redshift_err"][earlier] = np.nan

        is_placed = (abs(ra) <= 360) & (abs(dec) <= 90)
        sources = np.flatnonzero(is_placed & ~context["known_star"] & ~context["solar_system"])
        for start in range(0, len(sources), SOURCES_AT_ONCE):
            rows = sources[start : start + SOURCES_AT_ONCE]
            hosts = np.empty(len(rows), np.int64)
            arcsec = np.empty(len(rows))
            galaxies, offsets = self._index.near(ra[rows], dec[rows])
            densities = self._index.densities
            choose_hosts(ra[rows], dec[rows], galaxies, offsets, densities, hosts, arcsec)
            if (found := hosts != NO_HOST).any():
                self._note(context, rows[found], galaxies.take(hosts[found]), arcsec[found])

    def _note(
        self, context: np.ndarray, rows: np.ndarray, hosts: np.ndarray, arcsec: np.ndarray
    ) -> None:
        redshift = hosts["redshift"].astype(float).round(_DECIMALS)
        error = hosts["redshift_err"].astype(float).round(_DECIMALS)
        given = context["redshift"][rows]
        given_error = context["redshift_err"][rows]
        origin = context["redshift_origin"][rows]

        # A galaxy right under the source, at another distance, is the likelier host.
        is_photometric = origin == _PHOTOMETRIC
        differs = abs(redshift - given) > DENYING_SIGMA * np.hypot(error, given_error)
        kept = ~(is_photometric & differs & (arcsec > UNDER_SOURCE_ARCSEC))
        context["host_name"][rows[kept]] = self._index.names(hosts[kept])
        context["host_offset_arcsec"][rows[kept]] = arcsec[kept]

        is_worse = (origin == _MANGROVE) | (is_photometric & (error < given_error))
        replaced = kept & np.isfinite(redshift) & (np.isnan(given) | is_worse)
        context["redshift"][rows[replaced]] = redshift[replaced]
        context["redshift_err"][rows[replaced]] = error[replaced]
        context["redshift_origin"][rows[replaced]] = _HOST
