"""Finding Rubin's schemas: the package, a folder, and a registry on loopback."""

import base64
import json
import threading
import time
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from broker_module.alerts.decoder import Decoder
from broker_module.avro.limits import BadMessageError
from broker_module.avro.registry import RETRY_MISSING_SECONDS, Registry, RegistryUnavailable
from broker_module.errors import InputError
from tests.alerts.samples import assert_same, decode, rubin, rubin_schema, ztf

PASSWORD = "s3cr#t/w@rd"
ABSENT = 404, '{"error_code": 40403, "message": "Schema not found"}'


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        status, body = self.server.outage or self.server.answers.get(self.path, ABSENT)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_POST(self):
        self.do_GET()

    def log_message(self, *args):
        pass


@pytest.fixture
def registry():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        answer = json.dumps({"schema": json.dumps(rubin_schema(1000))})
        server.answers = {"/api/schemas/ids/1199": (200, answer)}
        server.requests, server.outage = [], None
        server.url = f"http://reader:{PASSWORD}@127.0.0.1:{server.server_port}/api/"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_only_an_unknown_id_is_fetched_and_only_once(registry):
    messages = [rubin(), rubin(schema_id=1101), rubin(label=1199), rubin()[:-20], rubin(label=1199)]
    decoder = Decoder(registry=registry.url)
    for _ in range(2):
        decoded = decoder.decode(messages)
        assert_same(decoded.alerts, decode(*[rubin()] * 4))
        assert [index for index, _ in decoded.rejections] == [3]
    token = base64.b64encode(f"reader:{PASSWORD}".encode()).decode()
    assert registry.requests == [("/api/schemas/ids/1199", f"Basic {token}")]


@pytest.mark.parametrize(
    "outage",
    [
        *[(503, ""), (401, ""), (200, "<html>"), (200, '{"schema": 1}')],
        *[(404, ""), (404, "<html>nginx</html>"), (404, '{"error_code": 404}'), (404, "[]")],
    ],
)
def test_an_outage_rejects_nothing_and_is_retried(registry, outage):
    decoder, messages = Decoder(registry=registry.url), [ztf(), rubin(label=1199)]
    registry.outage = outage
    with pytest.raises(RegistryUnavailable):
        decoder.decode(messages)
    registry.outage = None
    assert_same(decoder.decode(messages).alerts, decode(ztf(), rubin()))


def test_an_absent_schema_is_a_rejection_and_is_asked_for_again_later(registry, monkeypatch):
    decoder = Decoder(registry=registry.url)
    rejections = decoder.decode([rubin(label=1198)] * 5).rejections
    assert (len(rejections), len(registry.requests)) == (5, 1)
    assert "1198 is not in the schema registry at 127.0.0.1" in rejections[0][1]
    assert "s3cr" not in rejections[0][1]

    registry.answers["/api/schemas/ids/1198"] = registry.answers["/api/schemas/ids/1199"]
    later = time.monotonic() + RETRY_MISSING_SECONDS
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert decoder.decode([rubin(label=1198)]).rejections == []


def test_an_absent_schema_is_awaited_once_and_corrupt_ids_cannot_stall(registry, monkeypatch):
    now = [time.monotonic()]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    client = Registry(registry.url, wait_seconds=30)

    def outcome(schema_id, after=0):
        now[0] += after
        try:
            return client.schema(schema_id) and "found"
        except RegistryUnavailable:
            return "awaited"
        except BadMessageError:
            return "rejected"

    registry.outage = ABSENT
    assert [outcome(1199), outcome(1199, after=29)] == ["awaited"] * 2
    registry.outage = None
    assert outcome(1199) == "found"
    assert [outcome(5), outcome(5, after=31)] == ["awaited", "rejected"]
    assert [outcome(6), outcome(7, after=50), outcome(5, after=600)] == ["rejected"] * 3
    assert outcome(8, after=600) == "awaited"


def test_a_real_registry_tells_an_absent_id_from_a_wrong_path(registry_url):
    with pytest.raises(BadMessageError, match="987654 is not in"):
        Registry(registry_url).schema(987654)
    with pytest.raises(RegistryUnavailable, match="check the path"):
        Registry(f"{registry_url}/wrong").schema(987654)


def test_errors_never_show_the_password(registry):
    registry.shutdown()
    registry.server_close()
    cases = [
        (registry.url, RegistryUnavailable),
        (registry.url + "a b", RegistryUnavailable),
        (registry.url.removeprefix("http://"), InputError),
        (registry.url.replace("http", "ftp"), InputError),
        (registry.url.replace("/api", "x/api"), InputError),
    ]
    for url, error in cases:
        with pytest.raises(error) as raised:
            Decoder(registry=url).decode([rubin(label=1199)])
        assert "s3cr" not in "".join(traceback.format_exception(error, raised.value, raised.tb))


def test_registering(registry):
    registry.answers["/api/subjects/a%2Fb/versions"] = 200, '{"id": 7}'
    assert Registry(registry.url).register("a/b", '"int"') == 7
    for status, error in [(409, InputError), (503, RegistryUnavailable)]:
        registry.outage = status, ""
        with pytest.raises(error, match=str(status)):
            Registry(registry.url).register("a/b", '"int"')


@pytest.mark.parametrize("name", ["1199.avsc", "1199.json", "11/99/lsst.v11_99.alert.avsc"])
def test_a_folder_of_schemas(tmp_path, name):
    text = json.dumps(rubin_schema(1000))
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(json.dumps({"schema": text}) if "json" in name else text)
    assert_same(Decoder(schemas=tmp_path).decode([rubin(label=1199)]).alerts, decode(rubin()))


def test_a_broken_folder_is_an_error_and_no_fault_of_the_message(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        Decoder(schemas=tmp_path / "absent")
    (tmp_path / "1199.avsc").write_text("{")
    with pytest.raises(InputError, match=r"1199\.avsc"):
        Decoder(schemas=tmp_path).decode([rubin(label=1199)])
