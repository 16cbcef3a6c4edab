"""Whatever private alerts come among the public ones, no default output has a trace of them."""

import json
import random
import re
import string
from datetime import datetime, timedelta

import numpy as np
import pytest

import broker_module as rb
from broker_module.alerts.decoder import Decoder
from broker_module.history.store import open_store
from broker_module.pipeline import Pipeline
from tests.alerts.brokers import babamul
from tests.alerts.samples import JD, MJD, container, detection, schemaless, ztf_alert, ztf_schema
from tests.kafka import wait_for
from tests.web.servers import listed, running
from tests.worker.harness import confluent, invoke

MID_EXPOSURE = (15 + 37) / 86400  # days from an alert's `jd` to its packet's `mjd`
NOSY = """
def nosy(packet):
    print(packet)
    raise ValueError(packet)
"""


class Sky:
    """Sources that are seen in public, in private, or both. It keeps what is secret of them."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.words = set()  # names, ids and times of day
        self.numbers = set()  # positions and dates
        self.encodings = set()  # the same in Avro
        self.shared = []  # the names of the sources that both have seen
        self.hidden = []  # and of those that only a private programme has
        alerts = []
        for programmes in ([1], [1, 2], [1, 2, 3], [1, 1, 3], [2], [3], [2, 3]):
            alerts += self._source(programmes)
        alerts += self._source([2], beside=alerts[0]["candidate"])
        self.alerts = sorted(alerts, key=lambda alert: alert["candidate"]["jd"])

    def public_alerts(self):
        """As they would be if no private programme had observed."""
        return [
            {**alert, "prv_candidates": [r for r in alert["prv_candidates"] if r["programid"] == 1]}
            for alert in self.alerts
            if alert["candidate"]["programid"] == 1
        ]

    def messages(self):
        """Each alert in some framing, and after some a damaged copy, as (key, value)."""
        for alert in self.alerts:
            yield self._framed(alert)
            if self.rng.random() < 0.6:
                yield self._damaged(alert)

    def traces_in(self, output, innocent=()):
        """A number that rounds an `innocent` one is no trace, whatever it meets by chance."""
        raw = output if isinstance(output, bytes) else output.encode()
        found = [word for word in self.words if word.encode() in raw]
        found += [encoding for encoding in self.encodings if encoding in raw]
        for digits, decimals in set(re.findall(rb"(\d+\.(\d{2,}))", raw)):
            # Two decimals name a date, but too many other things to name a position.
            if len(decimals) >= 4 or float(digits) > MJD:
                slack = max(10.0 ** -len(decimals) / 2, 1e-7)
                if not any(abs(each - float(digits)) <= slack for each in innocent):
                    found += [each for each in self.numbers if abs(each - float(digits)) <= slack]
        return found

    def _source(self, programmes, beside=None):
        rng = self.rng
        name = "ZTF25" + "".join(rng.choices(string.ascii_lowercase, k=7))
        ra, dec = rng.uniform(100, 200), rng.uniform(20, 50)
        if beside:
            ra, dec = beside["ra"], beside["dec"] + 1 / 3600
        if 1 not in programmes:
            self.words.add(name)
            self.hidden.append(name)
        elif len(programmes) > 1:
            self.shared.append(name)
        rows = []
        alerts = []
        for night in range(7):
            programid = programmes[night % len(programmes)] if night < 6 else programmes[-1]
            # Private exposures are later in the night, so that no public date is near one.
            day = 2 * night + (rng.uniform(0.1, 0.2) if programid == 1 else rng.uniform(0.3, 0.4))
            row = detection(day, 18 + 0.03 * (night - 5) ** 2, programid=programid)
            row.update(candid=rng.randrange(10**18, 2 * 10**18), fid=1 + night % 2)
            place = {"ra": ra + rng.uniform(-5e-5, 5e-5), "dec": dec + rng.uniform(-5e-5, 5e-5)}
            if programid != 1:
                self._keep_secret(row, place.values(), 1 not in programmes and not beside)
            alerts.append(ztf_alert(row, list(rows), name=name, drb=0.99, **place))
            rows.append(row)
        return alerts

    def _keep_secret(self, row, place, is_place_its_own):
        mjd = row["jd"] - JD + MJD + MID_EXPOSURE
        utc = datetime(1858, 11, 17) + timedelta(mjd, -37)
        self.words |= {str(row["candid"]), f"{utc:%Y-%m-%dT%H:%M}", f"{utc:%Y-%m-%d %H:%M}"}
        self.numbers |= {row["jd"], mjd, *(place if is_place_its_own else ())}
        self.encodings.add(schemaless("long", row["candid"]))
        self.encodings |= {schemaless("double", number) for number in (row["jd"], *place)}

    def _framed(self, alert):
        if self.rng.random() < 0.3:
            return json.dumps(ztf_schema()).encode(), schemaless(ztf_schema(), alert)
        return None, container([alert], codec=self.rng.choice(["null", "null", "deflate"]))

    def _damaged(self, alert):
        rng = self.rng
        key, value = self._framed(alert)
        nowhere = {**alert, "candidate": {**alert["candidate"], "dec": 99.0}}
        return rng.choice(
            [
                (key, value[: -rng.randrange(1, 150)]),
                (key, value[rng.randrange(1, 4) :]),
                (key, value + b"\xff"),
                (None, schemaless(ztf_schema(), alert)),
                (None, confluent(77, schemaless(ztf_schema(), alert))),
                (alert["objectId"].encode(), b""),
                (None, babamul(nowhere)),
                self._framed(nowhere),
            ]
        )


def worker_outputs(sky, deployment):
    """Run a worker on the sky's messages. Returns all that it lets out, by name."""
    kafka = deployment.output
    (deployment.folder / "mine.py").write_text(NOSY + "def every(packet):\n    return True\n")
    every = kafka.topic()
    deployment.settings["filters"] = {every: "mine.py:every", f"{every}-nosy": "mine.py:nosy"}
    deployment.settings["monitoring"] = {"log_level": "debug"}
    keys, values = zip(*sky.messages())
    deployment.send(values, keys)
    worker = deployment.start()
    deployment.await_commit(len(values))
    wait_for(lambda: worker.metric("rainbow_latency_seconds_count") == len(values), "the counts")
    outputs = {path: worker.get(path)[1] for path in ("/metrics", "/ready", "/health")}
    worker.stop()
    outputs["log"] = worker.text()
    outputs["retry's log"] = deployment.retry().text()
    for topic in (deployment.packets, every, deployment.rejected):
        messages = kafka.read(topic, at_least=1)
        parts = [(m.key(), m.value(), *dict(m.headers() or ()).values()) for m in messages]
        outputs[topic] = b" ".join(part or b"" for each in parts for part in each)
    return outputs


def command_outputs(sky, deployment, history):
    """The lists of the commands and the page, given private packets as well as public ones."""
    folder = deployment.folder
    (folder / "night").mkdir()
    for alert in sky.alerts:
        (folder / "night" / f"{alert['candid']}.avro").write_bytes(container([alert]))
        (folder / "night" / f"{alert['candid']}.cut.avro").write_bytes(container([alert])[:-40])
    packets = folder / "packets.parquet"
    nosy = ["--filter", "mine.py:nosy", folder / "nosy.avro"]
    (folder / "mine.py").write_text(NOSY.replace("print(packet)", "pass"))
    outputs = {"enrich": invoke("enrich", folder / "night", "-o", packets, *nosy).output}
    assert "private packets" in outputs["enrich"]

    kafka = deployment.output
    topics = [deployment.packets, *filter(None, [deployment.writing.get("private_topic")])]
    commands = [
        ["replay", folder / "night", "--servers", kafka.servers, "--topic", kafka.topic()],
        ["targets", packets, "--filter", "all"],
        ["targets", packets, "--filter", "all", "--csv"],
        *(["fit", history, "--object", name] for name in sky.shared),
    ]
    for topic in topics:
        tail = ["tail", "--servers", kafka.servers, "--topic", topic, "--to-end"]
        commands += [tail, [*tail, "--json"]]
    for arguments in commands:
        done = invoke(*arguments)
        assert done.exit_code == 0, done.output
        outputs[" ".join(map(str, arguments))] = done.output
    for name in sky.hidden:
        done = invoke("fit", history, "--object", name)
        assert done.exit_code == 1, done.output
        outputs[f"fit {name}"] = done.output.replace(name, "")
    for name in sky.shared:
        outputs[f"read_history {name}"] = str(rb.read_history(history, name).to_pylist())

    with running("serve", packets) as page:
        assert set(sky.shared) <= set(listed(page, max_age="inf"))
        every = "filter=all&max_age=inf"
        paths = ["/api/status", f"/api/targets?{every}", f"/api/export?{every}&format=csv"]
        for name in sky.shared:
            paths.append(f"/api/photometry?id=ztf:{name}")
            answer = page.get(f"/api/source?id=ztf:{name}").raise_for_status().json()
            if model := answer.get("model"):
                # An even grid tells no more than its ends, and meets some date by chance.
                assert np.ptp(np.diff(model["mjd"])) < 0.003
                model["mjd"] = model["mjd"][0], model["mjd"][-1]
            outputs[f"the page of {name}"] = json.dumps(answer)
        for path in paths:
            outputs[path] = page.get(path).raise_for_status().text
        for name in sky.hidden:
            assert page.get(f"/api/source?id=ztf:{name}").is_client_error
    return outputs


@pytest.mark.parametrize(
    ("seed", "store", "output"),
    [
        (0, "sqlite", {"private_topic": True}),
        pytest.param(1, "postgres", {}, marks=pytest.mark.slow),
        pytest.param(2, "sqlite", {"full": True, "framing": "fink"}, marks=pytest.mark.slow),
        pytest.param(3, "postgres", {"full": True, "private_topic": True}, marks=pytest.mark.slow),
    ],
)
def test_no_default_output_has_a_trace(
    deployment, request, monkeypatch, caplog, seed, store, output
):
    monkeypatch.chdir(deployment.folder)
    sky = Sky(seed)
    deployment.writing.update(output)
    if "private_topic" in output:
        deployment.writing["private_topic"] = deployment.private
    if store == "postgres":
        deployment.settings["history"] = {"url": request.getfixturevalue("postgres_url")}
    (history,) = deployment.settings["history"].values()

    outputs = worker_outputs(sky, deployment)
    sent = list(rb.subscribe(deployment.output.servers, deployment.packets, follow=False))
    outputs["packets"] = str([packet.to_dict() for packet in sent])
    outputs |= command_outputs(sky, deployment, history)
    outputs["the commands' log"] = caplog.text
    with Pipeline(open_store(deployment.folder / "public.sqlite")) as pipeline:
        alone = Decoder().decode([container([alert]) for alert in sky.public_alerts()])
        expected = pipeline.process(alone.alerts).to_pylist()
    dates = ("peak_mjd", "peak_mjd_lo", "peak_mjd_hi")
    forecast = [packet[name] for packet in expected for name in dates if packet[name]]
    traces = {name: sky.traces_in(each, forecast) for name, each in outputs.items()}
    assert {name: found for name, found in traces.items() if found} == {}

    # Nor does any number in a public packet depend on them.
    ignored = {"processed_at": None, "alert": None}
    assert [each.to_dict() | ignored for each in sent] == [each | ignored for each in expected]

    # The search does find them where they belong.
    everything = str(rb.read_history(history, sky.hidden[0], private=True).to_pylist())
    assert sky.numbers.intersection(sky.traces_in(everything))
    if "private_topic" in output:
        kept = b"".join(message.value() for message in deployment.output.read(deployment.private))
        assert set(sky.hidden) <= set(sky.traces_in(kept))
