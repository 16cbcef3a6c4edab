"""The ANTARES filter, the same filter around light-curve, and one that does nothing."""

import sys
import time
from itertools import repeat
from pathlib import Path

import numpy as np
from antares_devkit.models import BaseFilter

from benchmarks.catalogue import usual_catalogue
from benchmarks.hosts import comparison
from broker_module.alerts.rubin import RUBIN
from broker_module.alerts.ztf import ZTF
from broker_module.brokers.antares import Rainbow
from broker_module.brokers.antares.filter import NO_VALUE
from broker_module.brokers.antares.locus import read_locus
from tests.hosts.loci import entries_of, locus_of
from tests.hosts.reference import messages_in, records_of

PASSES = 5


class Nothing(BaseFilter):
    def _run(self, locus):
        pass


class WithGalaxies(Rainbow):
    GALAXIES = usual_catalogue()


class Floor(BaseFilter):
    """Only looks up what our filter reads of each row, and sets as many properties."""

    def _run(self, locus):
        rows = [entry.properties for entry in locus.alerts]
        survey, prefix = (ZTF, "ztf_") if "ztf_jd" in rows[0] else (RUBIN, "lsst_diaSource_")
        earlier, forced = survey.histories[:2]
        for field in survey.tables[earlier]:
            list(map(dict.get, rows, repeat(prefix + field)))
        rows = locus.alert.non_persistent_properties.get(f"{survey.name}_fp_hists") or []
        for field in survey.tables[forced]:
            list(map(dict.get, rows, repeat(field)))
        for declared in Rainbow.OUTPUT_LOCUS_PROPERTIES:
            locus.set_property(declared["name"], "ok" if declared["type"] == "str" else 0)


class Peer(BaseFilter):
    def _run(self, locus):
        (values,), _ = comparison.peer_fits(read_locus(locus))
        for index, value in enumerate(values.tolist()):
            locus.set_property(f"rainbow_{index}", value if abs(value) < 1e38 else NO_VALUE)


def timed(instance, loci):
    """For each locus, the seconds to build it and to run the filter."""
    instance.run(locus_of(loci[0]))
    seconds = []
    for entries in loci:
        start = time.perf_counter()
        locus = locus_of(entries)
        built = time.perf_counter()
        outcome = instance.run(locus)
        seconds.append((built - start, time.perf_counter() - built))
        assert outcome.status == "Succeeded", outcome.traceback
        assert locus.properties.get("rainbow_status", "ok") == "ok"
    return np.array(seconds)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    loci = [entries_of(alert) for alert in records_of(messages_in(path))]
    host = timed(Nothing(), loci * PASSES).sum(axis=1).mean()
    ours = timed(WithGalaxies(), loci * PASSES)
    peer = np.median(timed(Peer(), loci)[:, 1])
    times = host, ours[:, 1].mean(), ours.sum(axis=1).mean(), peer
    comparison.print_row(f"ANTARES, {path.stem}", len(loci), *times)
    least = timed(Floor(), loci * PASSES)
    times = host, least[:, 1].mean(), least.sum(axis=1).mean(), peer
    comparison.print_row(f"ANTARES, {path.stem}: only reading and writing", len(loci), *times)
