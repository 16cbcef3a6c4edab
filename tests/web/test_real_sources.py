"""All that the page says of each real source, checked against that source's packet."""

import csv
import io
import re
from datetime import date, timedelta
from types import SimpleNamespace

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from click.testing import CliRunner

from broker_module.cleaning.reasons import REASONS
from broker_module.cli import main
from broker_module.packets.files import read_packets, read_results
from broker_module.packets.reading import to_dicts
from broker_module.schema.classes import CLASSES, PROBABILITIES
from tests.web.conftest import opening

pytestmark = pytest.mark.slow
EVERY = {"filter": "all", "max_age": "inf", "limit": 2000}


@pytest.fixture(scope="module")
def client(real_packets, tmp_path_factory):
    with opening(tmp_path_factory.mktemp("store")) as start:
        store, client = start(private=True)
        for batch in read_packets(real_packets):
            store.add(batch)
        yield client


@pytest.fixture(scope="module")
def sources(client, real_packets):
    """Each source's page, in the list's order, with `own`: its packet as the file has it."""
    packets = [row for batch in read_packets(real_packets) for row in to_dicts(batch)]
    # Some alerts come twice. The later packet stands or, of two made at once, the better informed.
    packets.sort(key=lambda p: (p["processed_at"], bool(p["redshift"] or p["known_class"])))
    by_alert = {str(packet["alert_id"]): packet for packet in packets}
    rows = client.get("/api/targets", params=EVERY).json()["targets"]
    fixed = (packet for packet in packets if packet["status"] != "solar_system")
    ids = {f"{packet['survey']}:{packet['object_id']}" for packet in fixed}
    assert ids <= {name for row in rows for name in row["matched_ids"]}
    pages = [client.get("/api/source", params={"id": row["id"]}).json() for row in rows]
    return [{**page, "own": by_alert[page["target"]["alert_id"]]} for page in pages]


def day(mjd):
    return str(date(1858, 11, 17) + timedelta(days=int(mjd)))


def seen(source):
    """A packet's fields, and the dates of its detections of several kinds."""
    own = source["own"]
    mjd, flux = (np.array(own["photometry"][name], float) for name in ("mjd", "flux"))
    detected = np.array(own["photometry"]["detected"], bool)
    used = detected & np.array(source["used"], bool)
    return SimpleNamespace(
        **{**own, "known_class": source["target"]["known_class"]},
        detections=mjd[detected],
        negative=mjd[detected & (flux < 0)],
        usable=mjd[used & (flux > 0)],
        used_bands=set(np.array(own["photometry"]["band"])[used & (flux > 0)]),
        has_fit=own["status"] == "ok",
        p_variable=(own["p_star"] or 0) + (own["p_agn"] or 0),
    )


def count(text):
    return 1 if text == "one" else int(text.replace(",", ""))


def is_near(text, value):
    """Whether a number is right to the digits that it is given with."""
    return abs(float(text) - value) <= 0.5001 * 10 ** -len(text.partition(".")[2])


def spans(s, n, first, last=None):
    dates = day(s.detections.min()), day(s.detections.max())
    return not s.has_fit and count(n) == len(s.detections) and (first, last or first) == dates


def is_usable(s, n, one_night):
    return count(n) == len(s.usable) and (not one_night or np.ptp(s.usable) < 1)


N = r"(one|[\d,]+)"
X = r"(\d+\.?\d*)"
ITS = rf"its {N} detections?"
DATES = r"(?:of|from) ([\d-]+)(?: to ([\d-]+))?"
OUTBURST = r"the outburst first seen on ([\d-]+)"
# Every sentence that a real source may get, and what makes it true.
SENTENCES = {
    r"It rests on photometry that is not public": lambda s: s.public is False,
    rf"The survey scores its latest alert {X}, from 0 \(bogus\) to 1 \(real\)": (
        lambda s, x: is_near(x, s.real_bogus) and s.real_bogus < 0.5
    ),
    r"The survey's quality flags distrust its latest detection": lambda s: s.artefact,
    r"The survey distrusts its detections, or the bands .*": lambda s: len(s.detections) > 0,
    rf"The probability of .* is {X}%": lambda s, x: is_near(x, 100 * s.p_fast),
    r"These fade in days": lambda s: s.p_fast > 0,
    rf"It looks stranger than {X}% of ordinary transients of its age(?:: (.*))?": (
        lambda s, x, why: float(x) <= 100 * s.oddity + 1e-3 and why == s.oddity_reason
    ),
    rf"Together these have a probability of {X}%, so no peak is given": (
        lambda s, x: is_near(x, 100 * s.p_variable) and s.p_variable > 0.5
    ),
    r"The forecast is never told its known class, (.*)": lambda s, name: name == s.known_class,
    r"That is said of these points, and not of its known class, (.*)": (
        lambda s, name: name == s.known_class
    ),
    r"A fit needs 3 positive detections of one outburst, over two nights": (
        lambda s: not s.has_fit and (len(s.usable) < 3 or np.ptp(s.usable) < 1)
    ),
    r"It has no detection": lambda s: not len(s.detections),
    r"It has none that can be used: see the table of points": lambda s: not len(s.usable),
    rf"It has {N}(, all of one night)?": (
        lambda s, n, night: count(n) == len(s.detections) and is_usable(s, n, night)
    ),
    rf"Of {ITS}, {N} can be used(, all of one night)?": (
        lambda s, total, n, night: count(total) == len(s.detections) and is_usable(s, n, night)
    ),
    r"The forecast is made without one, from these points and the surroundings": (
        lambda s: not s.has_fit and s.p_ia is not None
    ),
    rf"There is no fit, as it is fainter than the reference image in {ITS} {DATES}": (
        lambda s, *said: spans(s, *said) and len(s.negative) == len(s.detections)
    ),
    rf"There is no fit, as no rise and fall stands out in {ITS} {DATES}": spans,
    rf"It is fainter than the reference image in {N} of them": (
        lambda s, n: count(n) == len(s.negative)
    ),
    rf"It is fainter than the reference image in {N} of {ITS}": (
        lambda s, n, total: (count(n), count(total)) == (len(s.negative), len(s.detections))
    ),
    r"Its forced photometry falls well below the reference image": lambda s: any(
        kind != "limit" and flux < -3 * error
        for kind, flux, error in zip(*(s.photometry[k] for k in ("kind", "flux", "flux_err")))
    ),
    rf"No model could be found for {ITS}": lambda s, n: count(n) == len(s.detections),
    r"The broker's catalogues have a star here": lambda s: s.known_star,
    rf"The catalogued source {X}. away scores {X}, from 0 \(galaxy\) to 1 \(star\)": (
        lambda s, arcsec, x: is_near(arcsec, s.nearest_source_arcsec) and is_near(x, s.star_score)
    ),
    r"It is bright and steady, or lies on a bright source in the reference image": (
        lambda s: s.reference_mag is not None or len(s.detections) > 2
    ),
    r"The probabilities allow for that": lambda s: s.p_star is not None and s.p_variable <= 0.5,
    r"The model misses many of the points, or misses them by far": lambda s: s.has_fit,
    r"It has been detected at widely separate times, .*": lambda s: "previously_active" in s.flags,
    r"Its peak is placed before the first clear detection, or in a long gap": (
        lambda s: s.peak_mjd is not None and s.peak_mjd < max(s.photometry["mjd"])
    ),
    r"The reference image has a brighter source here, .*": lambda s: s.reference_mag is not None,
    rf"A catalogued source, perhaps its host's nucleus, is {X}. away": (
        lambda s, arcsec: is_near(arcsec, s.nearest_source_arcsec)
    ),
    rf"It has detections outside {OUTBURST}": (
        lambda s, first: (
            s.status != "not_transient"
            and first == day(s.first_detection_mjd)
            and len(s.usable) < len(s.detections)
        )
    ),
    rf"The fit rests on under {N} positive detections": (
        lambda s, n: s.has_fit and len(s.detections) < count(n)
    ),
    rf"The fit rests on under {N} positive detections: of {ITS}, the usable ones of {OUTBURST}": (
        lambda s, n, total, first: (
            s.has_fit
            and len(s.usable) < count(n) <= count(total) == len(s.detections)
            and first == day(s.first_detection_mjd)
        )
    ),
    r"The fit's positive detections are of one band, so its temperature is a guess": (
        lambda s: s.has_fit and len(s.used_bands) == 1
    ),
    r"A parameter of the model ended on its limit": lambda s: s.has_fit,
}


def holds(sentence, facts):
    matches = ((re.fullmatch(pattern, sentence), rule) for pattern, rule in SENTENCES.items())
    return any(match and rule(facts, *match.groups()) for match, rule in matches)


def test_every_sentence_is_true_of_its_packet(sources):
    said = [
        (source["target"]["id"], sentence, holds(sentence, seen(source)))
        for source in sources
        for remark in source["target"]["remarks"]
        for sentence in re.split(r"\.(?: |$)", remark["meaning"])[:-1]
    ]
    assert len(said) > len(sources)
    assert [(name, sentence) for name, sentence, is_true in said if not is_true] == []


def test_every_point_that_is_set_aside_says_why(client, sources):
    assert any(any(source["set_aside"]) and not source["model"] for source in sources)
    for source in sources:
        assert len(source["set_aside"]) == len(source["own"]["photometry"]["mjd"])
        assert set(source["set_aside"]) <= set(REASONS)
        assert (source["model"] is not None) == (source["own"]["status"] == "ok")


def test_every_line_of_the_exports_is_true_of_its_packet(client, sources):
    def exported(form):
        return client.get("/api/export", params={**EVERY, "format": form}).text

    lines = exported("starlist").splitlines()
    places = SkyCoord([line[16:39] for line in lines], unit=("hourangle", "deg"))
    packets = SkyCoord(*([each["own"][k] for each in sources] for k in ("ra", "dec")), unit="deg")
    assert places.separation(packets).arcsec.max() < 0.1
    tables = [csv.DictReader(io.StringIO(exported(form))) for form in ("csv", "tom")]
    for source, line, row, tom in zip(sources, lines, *tables):
        own, facts = source["own"], seen(source)
        assert own["object_id"] == row["object_id"] == tom["name"]
        assert own["object_id"] in line
        for cells in (row, tom):
            assert is_near(cells["ra"], own["ra"])
            assert is_near(cells["dec"], own["dec"])

        has_peak = own["peak_mjd"] is not None and facts.p_variable <= 0.5
        assert has_peak == (source["target"]["peak_mjd"] is not None)
        assert re.findall(r"peak (\d\S+?)(?:,|$)", line) == [day(own["peak_mjd"] or 0)] * has_peak
        for cells in (row, tom):
            assert (
                is_near(cells["peak_mjd"], own["peak_mjd"]) if has_peak else not cells["peak_mjd"]
            )

        for text in (line, row["warnings"], tom["warnings"]):
            assert ("bogus" in text) == ("likely_bogus" in own["flags"])
            assert ("star or AGN" in text) == (facts.p_variable > 0.5)
            assert ("private" in text) == (own["public"] is False)
        odds = {name: own[f"p_{name}"] for name in CLASSES if own[f"p_{name}"] is not None}
        likeliest = max(odds, key=odds.get, default="")
        assert row["likeliest_class"] == tom["likeliest_class"] == likeliest
        assert not odds or f"{likeliest} {odds[likeliest]:.0%}" in line
        if "(last seen)" in line:
            assert f"{own['band']}={own['mag']:.1f} " in line
        if "(forecast)" in line:
            ahead = [point for point in own["outlook"] if point["band"] == row["night_band"]]
            mjd, mag = ([point[name] for point in ahead] for name in ("mjd", "mag"))
            expected = np.interp(source["night_mjd"], mjd, mag)
            assert float(row["night_mag"]) == pytest.approx(expected, abs=0.005)
            assert f"{row['night_band']}={float(row['night_mag']):.1f} " in line


def test_every_download_refits_to_the_same_class_and_peak(client, sources, tmp_path):
    paths = []
    for number, source in enumerate(sources):
        text = client.get("/api/photometry", params={"id": source["target"]["id"]}).text
        reasons = [row["set_aside"] or None for row in csv.DictReader(io.StringIO(text))]
        assert reasons == source["set_aside"]
        paths.append(tmp_path / f"{number}.csv")
        paths[-1].write_text(text)

    compared = ("status", "flags", "peak_mjd", "peak_mag", "temperature", "oddity", *PROBABILITIES)
    for source, path in zip(sources, paths):
        done = CliRunner().invoke(main, ["fit", str(path), "-o", str(tmp_path / "again.parquet")])
        assert done.exit_code == 0, done.output
        [again] = next(iter(read_results(tmp_path / "again.parquet"))).to_pylist()
        own = source["own"]
        assert [again[k] for k in compared] == [own[k] for k in compared], own["object_id"]
