"""The example in docs/new-survey.md works as written."""

import runpy

from broker_module.alerts import conversion
from broker_module.alerts.surveys import KNOWN
from broker_module.photometry import BANDS
from tests.alerts.samples import container, decode
from tests.pages import examples_of


def record(name, fields):
    listed = [{"name": key, "type": kind} for key, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def test_the_example(tmp_path, monkeypatch):
    [code] = examples_of("new-survey.md")
    (tmp_path / "example.py").write_text(code)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setitem(KNOWN, "example", runpy.run_path(str(tmp_path / "example.py"))["EXAMPLE"])
    monkeypatch.setattr(conversion, "SURVEYS", (*conversion.SURVEYS, "example"))

    now = {
        "id": 7,
        "image": 3,
        "mjd": 6e4,
        "band": "o",
        "ujy": -2.0,
        "dujy": 0.5,
        "ra": 1.0,
        "dec": 2.0,
    }
    kinds = {name: {int: "long", float: "float", str: "string"}[type(now[name])] for name in now}
    parts = {"now": record("row", kinds), "earlier": {"type": "array", "items": "row"}}
    alert = {"name": "2026abc", "now": now, "earlier": [now | {"band": "c"}, now | {"band": "H"}]}
    alerts = decode(container([alert], record("alert", {"name": "string", **parts})))

    [head] = alerts.heads
    assert (head["alert_id"], head["object_id"], head["n_bad_rows"]) == (7, b"2026abc", 1)
    assert alerts.rows["flux"].tolist() == [-2000, -2000]
    assert [BANDS[band] for band in alerts.rows["band"]] == ["atlas_o", "atlas_c"]
    assert len(set(alerts.rows["exposure"])) == 2
