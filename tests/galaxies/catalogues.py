"""Small catalogues, and the hosts that they give."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from broker_module.galaxies import chosen_galaxies
from broker_module.photometry import unknown_context

RA = 150.0
DEC = 0.0


def save(path, **columns):
    """As Parquet. Galaxies lie at RA and DEC, unless the columns say otherwise."""
    count = len(next(iter(columns.values())))
    pq.write_table(pa.table({"ra": [RA] * count, "dec": [DEC] * count} | columns), path)
    return path


def hosts(path, ra, dec, **known):
    """The CONTEXT rows of sources at these places."""
    ra, dec = np.broadcast_arrays(np.atleast_1d(ra).astype(float), np.asarray(dec, float))
    context = unknown_context(len(ra))
    for name, value in known.items():
        context[name] = value
    chosen_galaxies(path).add_hosts(context, ra, dec)
    return context


def host(path, east=0.0, north=0.0, **known):
    """The same for one source, so many arcsec from RA and DEC."""
    return hosts(path, RA + east / 3600, DEC + north / 3600, **known)[0]


def has_host(context):
    return np.isfinite(context["host_offset_arcsec"])
