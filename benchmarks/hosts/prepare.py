"""Write the alerts that every host is timed on, and print the table's heading.

python -m benchmarks.hosts.prepare DATA FOLDER [--quick]
"""

import sys
from pathlib import Path

from benchmarks.alerts import rubin_messages, write_container, ztf_messages
from broker_module.alerts.decoder import Decoder
from broker_module.pipeline import Pipeline

MIN_POINTS = 8  # light-curve's

HEADING = """\
Microseconds an alert. "Host" is the same job with an adapter that does nothing, and "own" is the
time inside the adapter. Ours is a mean; light-curve's own time is its median.

| Adapter | Alerts | Host | Ours, own | Ours, in all | light-curve, own | light-curve, in all \
| Ratio, own | Ratio, in all |
|---|--:|--:|--:|--:|--:|--:|--:|--:|"""


def fittable(messages, count):
    """Evenly drawn from the alerts that both fit, so that neither gains by giving up."""
    packets = Pipeline(None).process(Decoder().decode(messages).alerts)
    kinds = packets["photometry"].field("kind").to_pylist()
    found = [
        message
        for message, status, kind in zip(messages, packets["status"].to_pylist(), kinds)
        if status == "ok" and len(kind) - kind.count("limit") >= MIN_POINTS
    ]
    return found[:: max(len(found) // count, 1)][:count]


if __name__ == "__main__":
    data, folder = map(Path, sys.argv[1:3])
    n_ztf, n_rubin = (2, 2) if "--quick" in sys.argv else (100, 12)
    write_container(fittable(ztf_messages(data, 100 + 10 * n_ztf), n_ztf), folder / "ztf.avro")
    write_container(fittable(rubin_messages(data, 107), n_rubin), folder / "lsst.avro")
    print(HEADING)
