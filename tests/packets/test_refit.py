"""A packet is complete: its own fields give its numbers again."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner

import broker_module as rb
from broker_module.alerts.files import read_batches
from broker_module.cli import main
from broker_module.history.store import open_store, without_history
from broker_module.model.dust import locate
from broker_module.packets.files import packet_writer, read_packets
from broker_module.packets.formats.json_lines import json_lines
from broker_module.packets.inputs import fit_inputs
from broker_module.packets.reading import to_batch
from broker_module.photometry import CONTEXT
from broker_module.pipeline import Pipeline
from tests.packets.samples import rows, simulated


def enrich(*arguments):
    return CliRunner().invoke(main, ["enrich", *map(str, arguments)], catch_exceptions=False)


def save(path, *batches):
    with packet_writer(path) as write:
        for batch in batches:
            write(batch)
    return path


def has_numbers_of(result, packet):
    fields = result.to_dict()
    return fields == {name: packet[name] for name in fields}


@pytest.fixture(scope="module")
def packet():
    fitted = [row for row in simulated()[0].to_pylist() if row["status"] == "ok"]
    return max(fitted, key=lambda row: row["n_detections"])


def test_every_field_of_the_context_comes_back():
    alerts = simulated()[1].alerts
    context = alerts.context.copy()
    random = np.random.default_rng(0)
    for name in CONTEXT.names:
        draws = random.random(len(context))
        kinds = {"f": draws, "b": draws < 0.3, "u": 4 * draws, "S": draws.astype("S9")}
        context[name] = kinds[CONTEXT[name].kind]
    alerts = alerts._replace(context=context)
    curves, again = fit_inputs(Pipeline(None).process(alerts).slice(7))
    locate(context, alerts.heads["ra"], alerts.heads["dec"])
    assert again.tolist() == context[7:].tolist()
    points, offsets = without_history(alerts).curves
    assert curves.points.tolist() == points[offsets[7] :].tolist()


@pytest.mark.parametrize("suffix", [".parquet", ".avro", ".jsonl"])
def test_enrich_gives_real_packets_again(data, tmp_path, suffix):
    with Pipeline(open_store()) as pipeline:
        batches = read_batches([data / "ztf_alerts", data / "rubin_alerts"])
        packets = [pipeline.process(batch.alerts) for batch in batches]
    again = tmp_path / "again.parquet"
    enrich(save(tmp_path / f"first{suffix}", *packets), "-o", again, "--batch-size", 300)
    assert rows(read_packets(again)) == rows(packets)


def test_fit_gives_the_numbers_of_each_packet():
    packets = simulated()[0].to_pylist()[::5]
    assert len({packet["status"] for packet in packets}) > 1
    assert all(has_numbers_of(rb.fit(packet), packet) for packet in packets)


def test_fit_takes_a_packet_in_any_shape(packet):
    batch = to_batch([packet])
    frame = pa.Table.from_batches([batch, simulated()[0]]).to_pandas()
    shapes = [
        rb.Packet.from_dict(packet),
        json.loads(next(json_lines(batch))),
        batch,
        frame.iloc[0],
        frame.iloc[:1],
        next(frame.itertuples()),
        pd.Series(packet).fillna(np.nan),
    ]
    assert [has_numbers_of(rb.fit(shape), packet) for shape in shapes] == [True] * len(shapes)
    with pytest.raises(rb.InputError, match="these are 451 packets"):
        rb.fit(frame)


def test_arguments_replace_what_the_packet_says(packet):
    told = packet | {"redshift": 0.3, "redshift_err": 0.1, "redshift_origin": "photometric"}
    result = rb.fit(told, redshift=0.05, ebv=0, model="sigmoid+constant")
    assert (result.redshift, result.redshift_err, result.redshift_origin) == (0.05, None, "user")
    assert (result.ebv, result.model) == (None, "sigmoid+constant+planck")
    assert rb.fit(told | {"redshift_origin": None}).redshift_origin is None
    with pytest.raises(rb.InputError, match="zp is for arrays and tables"):
        rb.fit(packet, zp=25)


def test_points_added_out_of_order_are_sorted(packet):
    turned = {name: values[3:] + values[:3] for name, values in packet["photometry"].items()}
    assert has_numbers_of(rb.fit(packet | {"photometry": turned}), packet)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"flux": [1.0]}, "flux and mjd differ in length"),
        ({"flux": None}, "flux and mjd differ in length"),
        ({"flux": "bright"}, "cannot read the packet's photometry"),
        ({"mjd": None}, "has no photometry"),
    ],
)
def test_broken_photometry_is_refused(packet, change, message):
    with pytest.raises(rb.InputError, match=message):
        rb.fit(packet | {"photometry": packet["photometry"] | change})


def test_a_packet_cannot_choose_code_to_run(packet, tmp_path):
    (tmp_path / "term.py").write_text("raise SystemExit")
    with pytest.raises(rb.InputError, match="is not built in"):
        rb.fit(packet | {"model": f"{tmp_path}/term.py:term"})


def test_enrich_keeps_model_dust_and_privacy_unless_told_otherwise(tmp_path):
    alerts = simulated()[1].alerts
    other = Pipeline(None, rb.Model.named("sigmoid+constant"), dust=None).process(alerts)
    mixed = simulated()[0].to_pylist()[-20:] + other.to_pylist()[-20:]
    for row, public in zip(mixed, [False, None, True] * 14):
        row["public"] = public
    (tmp_path / "in").mkdir()
    first = save(tmp_path / "in" / "first.avro", to_batch(mixed))
    again = tmp_path / "in" / "again.parquet"

    assert "holds 14 private packets" in enrich(first.parent, "-o", again).output
    assert rows(read_packets(again)) == rows(to_batch(mixed))

    enrich(first.parent, "-o", again, "--model", "sigmoid+constant", "--dust", "none")
    changed = rows(read_packets(again))
    assert [row.pop("public") for row in changed] == [row["public"] for row in mixed]
    assert [row | {"public": True} for row in changed] == rows(other)[-20:] * 2

    assert "leave out --history" in enrich(first, "-o", again, "--history", tmp_path / "h").output
    assert enrich(first, "-o", first).exit_code
