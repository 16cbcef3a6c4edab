"""`score` on real sources' packets gives what the manual's tables get from their light curves."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from broker_module.cli import main
from broker_module.model.dust import locate
from broker_module.packets.files import packet_writer
from broker_module.photometry import unknown_context
from broker_module.scoring import classes, magnitudes, peaks
from broker_module.scoring.outcomes import at_age, latest, rising, when_complete
from broker_module.training.hindcasts import hindcast
from broker_module.training.peaks import true_peaks
from validation.as_packets import packets_of, positions_of


def test_both_paths_give_the_same_figures(public, tmp_path):
    sample = public("ztf_supernovae")
    sample = sample.select(np.flatnonzero(sample.objects["split"] == "test")[::25])
    # Packets hold no published date of the peak, and these hold no redshift.
    sample.objects["fitted_peak_mjd"] = sample.objects["redshift"] = np.nan
    ra, dec = positions_of(sample)
    with packet_writer(tmp_path / "packets.parquet") as write:
        for packets in packets_of(sample):
            write(packets)
    rows = (f"{a},{d},{group}\n" for a, d, group in zip(ra, dec, sample.objects["group"]))
    (tmp_path / "classes.csv").write_text("ra,dec,type\n" + "".join(rows))
    arguments = [tmp_path / "packets.parquet", "--catalogue", tmp_path / "classes.csv", "--json"]
    tables = json.loads(CliRunner().invoke(main, ["score", *map(str, arguments)]).stdout)["ztf"]

    def agree(table, label, column, score):
        row = tables[table][label]
        assert (row["count"], row["sources"]) == (score.count, score.n_sources)
        assert row[column]["value"] == pytest.approx(score.value, abs=1e-4)

    contexts = unknown_context(len(ra))
    locate(contexts, ra, dec, dust=None)
    alerts, later = hindcast(sample, true_peaks(sample), contexts=contexts)
    for name, part in magnitudes.by_horizon(later).items():
        label = f"{name} days ahead"
        agree("detections", label, "Error", magnitudes.mag_error(part))
        agree("detections", label, "Last seen", magnitudes.mag_error(part, "last_seen_mag"))
    agree("detections", "All", "Inside", magnitudes.mag_coverage(magnitudes.within_horizons(later)))
    agree("peaks", "All", "Date", peaks.date_error(rising(alerts)))
    agree("peaks", "All", "Mag", peaks.peak_mag_error(rising(alerts)))
    ia = rising(alerts[alerts["true_class"] == "ia"])
    agree("class_peaks", "SN Ia", "Inside its class's", peaks.date_coverage(ia, own_class=True))
    stages = {
        "Complete": when_complete(alerts),
        "Last before the peak": latest(rising(alerts)),
        "Day 10": at_age(alerts, 10),
    }
    for label, part in stages.items():
        agree("classes", label, "SN macro F1", classes.macro_f1(part, classes.NATURAL_MIX))
