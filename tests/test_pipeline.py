"""From alerts to packets, with a history."""

from datetime import datetime, timezone

import numpy as np
import pytest

import broker_module as rb
from broker_module.alerts.batch import take
from broker_module.alerts.decoder import Decoder
from broker_module.alerts.files import read_batches
from broker_module.history.store import open_store
from broker_module.model.dust import coarse_ebv
from broker_module.packets.schema import ARROW_SCHEMA
from broker_module.pipeline import Pipeline
from tests.alerts.samples import MJD, decode, detection, forced, rubin, source, ztf
from tests.packets.samples import rows, simulated


def process(*messages):
    with open_store() as store:
        return rows(Pipeline(store).process(decode(*messages)))


def from_files(*paths, size=1000):
    with open_store() as store:
        pipeline = Pipeline(store)
        return rows([pipeline.process(batch.alerts) for batch in read_batches(paths, size=size)])


def magnitude(day):
    """A supernova that peaks near day 16."""
    return 17.5 - 2.5 * np.log10(np.exp(-(day - 10) / 25) / (1 + np.exp(-(day - 10) / 3)))


def test_sn_2021rhu_is_fitted_on_every_detection_and_its_peak_is_found(data):
    folder = data / "ztf_alerts" / "sequence_ZTF21abiuvdk"
    packets = from_files(folder)
    [batch] = read_batches([folder])
    alone = rows(Pipeline(None).process(batch.alerts))[-1]
    last = packets[-1]
    triggers = np.array([packet["mjd"] for packet in packets])
    detected = np.array(last["photometry"]["mjd"])[last["photometry"]["detected"]]
    assert len(packets) == 34
    assert abs(detected - triggers[:, None]).min(axis=1).max() < 1e-3
    assert last["status"] == "ok"
    assert last["n_detections"] == 34 > alone["n_detections"]
    late = [packet["peak_mjd"] for packet in packets if packet["mjd"] >= 59411.4 + 7]
    assert len(late) > 15
    assert max(abs(peak - 59411.4) for peak in late) <= 4


def test_a_ztf_and_a_rubin_object_at_one_position_are_fitted_together():
    from_ztf = [ztf(detection(day, magnitude(day), fid=1 + day % 2)) for day in range(0, 30, 3)]
    from_rubin = [
        rubin(source(day, 10 ** (0.4 * (31.4 - magnitude(day))), band=band, dec=2 + 1.5 / 3600))
        for day, band in ((4, "g"), (13, "i"), (31, "r"))
    ]
    last = process(*from_ztf, *from_rubin)[-1]
    assert last["matched_ids"] == [f"lsst:{2**58 + 1}", "ztf:ZTF25aaaaaaa"]
    assert (last["status"], last["n_detections"]) == ("ok", 13)
    fitted = {peak["band"] for peak in last["band_peaks"]}
    assert fitted == {"ztf_g", "ztf_r", "lsst_g", "lsst_r", "lsst_i"}
    assert last["peak_bolometric_mjd"] == pytest.approx(MJD + 16, abs=2.5)


@pytest.mark.parametrize("size", [1, 7, 100])
def test_simulated_packets_do_not_depend_on_the_size_of_batches(size):
    alerts = simulated()[1].alerts
    parts = np.split(np.arange(len(alerts.heads)), range(size, len(alerts.heads), size))
    with open_store() as whole, open_store() as piecemeal:
        expected = rows(Pipeline(whole).process(alerts))
        assert rows([Pipeline(piecemeal).process(take(alerts, part)) for part in parts]) == expected
    assert any(len(packet["matched_ids"]) > 1 for packet in expected)


def test_public_packets_do_not_depend_on_the_size_of_batches(data):
    folders = data / "ztf_alerts", data / "rubin_alerts"
    assert from_files(*folders, size=3) == from_files(*folders)


def test_postgres_and_sqlite_give_the_same_packets(postgres_url):
    alerts = simulated()[1].alerts
    halves = [take(alerts, part) for part in np.array_split(np.arange(len(alerts.heads)), 2)]
    with open_store(postgres_url) as postgres, open_store() as sqlite:
        packets = rows([Pipeline(postgres).process(half) for half in halves])
        assert packets == rows(Pipeline(sqlite).process(alerts))


@pytest.mark.parametrize("pids", [(1, 1), (1, 2)])
def test_two_candidates_of_one_exposure_and_its_forced_row_are_one_point(pids):
    first = detection(0, 14.90, candid=10**18 + 1, pid=pids[0])
    second = detection(0, 14.98, candid=10**18 + 2, pid=pids[1])
    later = ztf(detection(1), [first, second], [forced(0, 26_000.0, pid=pids[0])])
    packets = process(ztf(first), ztf(second), later)
    assert [packet["n_points"] for packet in packets] == [1, 1, 2]
    assert [packet["mag"] for packet in packets[:2]] == pytest.approx([14.90, 14.98])
    photometry = packets[2]["photometry"]
    assert (photometry["kind"][0], photometry["detected"][0]) == ("forced", True)
    assert photometry["flux"][0] == pytest.approx(26 * 144543.98, rel=1e-5)


def test_alerts_out_of_order_use_no_later_point_and_leave_the_same_state():
    alerts = {
        day: ztf(detection(day, magnitude(day)), [detection(d, magnitude(d)) for d in range(day)])
        for day in (1, 2, 3)
    }
    next_one = ztf(detection(4, magnitude(4)))
    ordered = process(alerts[1], alerts[2], alerts[3], next_one)
    third, first, second, after = process(alerts[3], alerts[1], alerts[2], next_one)
    assert [first, second, third, after] == ordered
    assert max(first["photometry"]["mjd"]) == first["mjd"]
    assert after["n_points"] == 5


def test_an_object_twice_in_a_batch_gives_results_in_input_order():
    packets = process(
        ztf(detection(0), name="A"),
        ztf(detection(1), name="B", dec=9.0),
        ztf(detection(2), name="A"),
    )
    summary = [(packet["object_id"], packet["n_points"]) for packet in packets]
    assert summary == [("A", 1), ("B", 1), ("A", 2)]


def test_a_packet_describes_its_alert():
    scores = {"drb": 0.75, "sgscore1": 0.25, "distpsnr1": 3.5}
    [packet] = process(ztf(previous=[detection(-1, fid=9)], **scores))
    assert (packet["alert_id"], packet["survey"], packet["band"]) == (10**18, "ztf", "ztf_g")
    assert packet["observed_at"] == datetime(2025, 11, 21, 0, 0, 15, tzinfo=timezone.utc)
    names = ("real_bogus", "star_score", "nearest_source_arcsec", "n_bad_rows", "ebv")
    ebv = coarse_ebv(packet["ra"], packet["dec"])
    assert [packet[name] for name in names] == [0.75, 0.25, 3.5, 1, ebv]
    assert packet["software_version"] == rb.__version__
    assert process(ztf(fid=9))[0]["band"] is None


def test_the_photometry_of_a_packet_fits_to_the_same_numbers():
    packet = process(*(ztf(detection(d, magnitude(d), fid=1 + d % 2)) for d in range(0, 40, 3)))[-1]
    again = rb.fit(**packet["photometry"], ra=packet["ra"], dec=packet["dec"])
    assert packet["status"] == "ok"
    assert (again.t_rise, again.peak_mjd) == (packet["t_rise"], packet["peak_mjd"])


def test_dust_makes_the_fit_hotter_and_leaves_the_photometry():
    history = [detection(day, magnitude(day), fid=1 + day % 2) for day in range(0, 30, 3)]
    alerts = decode(ztf(detection(30, magnitude(30)), history))
    [plain] = rows(Pipeline(None, dust=None).process(alerts))
    [corrected] = rows(Pipeline(None, dust=lambda ra, dec: 0.2 + 0 * ra).process(alerts))
    assert (corrected["ebv"], corrected["dereddened"], plain["dereddened"]) == (0.2, True, False)
    assert corrected["temperature"] > 1.1 * plain["temperature"]
    assert corrected["photometry"] == plain["photometry"]


def test_a_batch_of_nothing_but_rejections_gives_no_packets():
    with open_store() as store:
        packets = Pipeline(store).process(Decoder().decode([b"junk"]).alerts)
    assert (len(packets), packets.schema) == (0, ARROW_SCHEMA)
