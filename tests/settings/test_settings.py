import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import broker_module
from broker_module.cli import main
from broker_module.errors import InputError
from broker_module.settings import sections
from broker_module.settings.loading import assign, read_values, validated
from broker_module.settings.sections import Cluster, Settings

SECRET = "hunter2-secret"
MINIMAL = """
[sources.ztf]
servers = "a.example.org:9092"
topics = ["alerts"]
[output]
servers = "b.example.org:9092"
"""


@pytest.fixture
def check(tmp_path):
    """`run --check` on a file with this text."""

    def check(text, *flags, **env):
        (tmp_path / "settings.toml").write_bytes(text.encode())
        arguments = ["run", "--check", "-c", str(tmp_path / "settings.toml"), *flags]
        return CliRunner().invoke(main, arguments, env=env)

    return check


def test_flags_beat_the_environment_which_beats_the_file(check):
    text = "workers = 2\nbatch_size = 7\nmodel = 'paper'" + MINIMAL
    env = {
        "RAINBOW_WORKERS": "3",
        "RAINBOW_BATCH_SIZE": "8",
        "RAINBOW_SOURCES__ZTF__TOPICS": "a, b",
    }
    shown = json.loads(check(text, "--workers", "4", "--group", "ours", **env).output)
    assert (shown["workers"], shown["batch_size"], shown["model"]) == (4, 8, "paper")
    assert shown["sources"]["ztf"]["topics"] == ["a", "b"]
    assert shown["sources"]["ztf"]["group"] == "ours"


def test_the_servers_flag_never_redirects_an_output_that_the_file_names(check):
    shown = json.loads(check(MINIMAL, "--servers", "c:1").output)
    assert shown["sources"]["ztf"]["servers"] == "c:1"
    assert shown["output"]["servers"] == "b.example.org:9092"


def test_nothing_is_remote_by_default(check):
    assert check("").exit_code == 2
    assert "output: must be given" in check(MINIMAL.partition("[output]")[0]).output
    shown = json.loads(check("", "--servers", "c:1", "--topic", "alerts").output)
    assert list(shown["schemas"]) == ["wait_seconds"]
    assert shown["history"]["path"] == "rainbow-history.sqlite"
    assert shown["monitoring"]["host"] == "127.0.0.1"


def test_a_file_from_windows_and_the_variables_of_kubernetes_are_no_trouble(check):
    env = {"RAINBOW_BROKER_SERVICE_HOST": "x", "RAINBOW_BROKER_PORT_9464_TCP": "x"}
    assert check("\ufeff" + MINIMAL.replace("\n", "\r\n"), **env).exit_code == 0


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (f"pasword = '{SECRET}'", "output: unknown key pasword; did you mean password?"),
        (f"password = '{SECRET}'", "give both username and password"),
        (f"username = 'u'\npassword = ['{SECRET}']", "output.password"),
        (f"password = '{SECRET}'\npassword_file = 'x'", "not both"),
        (f"password_file = '{SECRET}'", "cannot read password_file: No such file"),
        (f"password = {SECRET}", "is not valid TOML"),
        (f"[history]\nurl = 'mysql://u:{SECRET}@h/d'", "url must start with postgresql://"),
        (f"[history]\npath = 'postgresql://u:{SECRET}@h/d'", "give a database's address as url"),
        (f"[sources.b]\nservers = 'u:{SECRET}@h:1'", "sources.b.servers: must be host:port"),
        ("[sources.b]\nservers = 'h:1'", "sources.b needs topics or a pattern"),
        ("[sources.b]\nservers = 'h:1'\npattern = '('", "sources.b.pattern"),
        ("[sources.b]\nservers = 'h:1'\npattern = \"ztf_\\d\"", "'single quotes'"),
        ("[sources.b]\nservers = 'h:1'\ntopics = ['ztf_*']", "must be a topic's name"),
        ("ca_file = 'absent.pem'", "output.ca_file"),
        ("framing = 'json'", "output.framing: must be 'container', 'confluent' or 'fink'"),
        ("framing = 'confluent'", "needs output.registry_url"),
        ("rejected_topic = 'rainbow'", "a topic of their own"),
        ("kafka = { acks = 0 }", "acks cannot be set here"),
        ("kafka.enable.idempotence = false", "enable.idempotence cannot be set here"),
        ("kafka.topic.acks = 0", "topic.acks cannot be set here"),
        ("kafka.topic_auto_offset_reset = 'latest'", "topic.auto.offset.reset cannot be set"),
        ("kafka.topic.message.timeout.ms = 1", "topic.message.timeout.ms cannot be set here"),
        ("kafka.group.protocol = 'consumer'", "group.protocol cannot be set here"),
        ("kafka.fetch.maximum = 1", "fetch.maximum"),
        ("[filters]\na = 'risng'", "unknown filter 'risng'"),
        ("[schemas]\nfolder = 'absent'", "absent does not exist"),
        (f"[schemas]\nregistry_url = 'u:{SECRET}@h'", "must be an http:// or https:// URL"),
        ("[monitor]\nport = 1", "unknown key monitor; did you mean monitoring?"),
    ],
)
def test_a_mistake_gives_one_line_that_names_it_and_quotes_no_secret(check, extra, message):
    result = check(MINIMAL + extra)
    assert result.exit_code == 1
    (line,) = result.output.splitlines()
    assert message in line
    assert SECRET not in line


def test_an_unknown_variable_is_refused(check):
    assert "unknown key worker;" in check(MINIMAL, RAINBOW_WORKER="2").output


def test_secrets_come_from_files_beside_the_settings_and_are_never_shown(check, tmp_path):
    (tmp_path / "password").write_text(f"{SECRET}\r\n")
    (tmp_path / "url").write_text(f"postgresql://u:{SECRET}@h/d\n")
    text = f"""{MINIMAL}username = "u"
password_file = "password"
kafka = {{ "sasl.oauthbearer.client.secret" = "{SECRET}" }}
[history]
url_file = "url"
"""
    result = check(text)
    assert result.exit_code == 0
    settings = validated(Settings, read_values(tmp_path / "settings.toml"))
    assert SECRET not in result.output + repr(settings)
    assert settings.output.client_config()["sasl.password"] == SECRET
    assert settings.history.location() == f"postgresql://u:{SECRET}@h/d"
    assert check(text, RAINBOW_OUTPUT__PASSWORD="another").exit_code == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model = 'nonsense'", "unknown model part 'nonsense'"),
        ("model = 'forecast=absent.npz'", "absent.npz"),
        ("model = 'absent.py:term'", "absent.py"),
        ("dust_map = 'absent'", "is no dust map"),
    ],
)
def test_check_refuses_a_model_or_map_that_the_worker_would_refuse(check, line, message):
    result = check(line + MINIMAL)
    assert result.exit_code == 1
    assert message in result.output


def test_a_models_files_are_relative_to_the_settings_and_none_is_no_path(check, tmp_path):
    shutil.copy(Path(broker_module.__file__).parent / "forecast/weights.npz", tmp_path / "f.npz")
    result = check("model = 'forecast=f.npz'\ndust_map = 'none'" + MINIMAL)
    shown = json.loads(result.output)
    assert (shown["model"], shown["dust_map"]) == (f"forecast={tmp_path}/f.npz", "none")
    assert {path.name for path in tmp_path.iterdir()} == {"f.npz", "settings.toml"}

    (tmp_path / "settings.toml").write_text("model = 'terms.py:rise + constant'" + MINIMAL)
    assert read_values(tmp_path / "settings.toml")["model"] == f"{tmp_path}/terms.py:rise+constant"


def test_a_filters_file_is_relative_to_the_settings(check, tmp_path):
    (tmp_path / "mine.py").write_text("def bright(packet):\n    return True\n")
    shown = json.loads(check(MINIMAL + "[filters]\na = 'mine.py:bright'\nb = 'rising:5'").output)
    assert shown["filters"] == {"a": f"{tmp_path}/mine.py:bright", "b": "rising:5"}


def test_a_history_named_later_replaces_the_other_kind(check):
    text = MINIMAL + "[history]\nurl = 'postgresql://h/d'"
    assert "url" not in json.loads(check(text, "--history", "here.sqlite").output)["history"]
    assert "not both" in check(text + "\npath = 'here.sqlite'").output


@pytest.mark.parametrize(
    ("given_", "protocol"),
    [
        ({}, "plaintext"),
        ({"tls": True}, "ssl"),
        ({"ca_file": __file__}, "ssl"),
        ({"username": "u", "password": 1234}, "sasl_plaintext"),
        ({"username": "u", "password": "p", "mechanism": "PLAIN"}, "sasl_ssl"),
    ],
)
def test_the_security_protocol_follows_from_what_is_given(given_, protocol):
    assert Cluster(servers="h:1", **given_).client_config()["security.protocol"] == protocol


KINDS = [kind for kind in vars(sections).values() if hasattr(kind, "model_fields")]
NAMES = sorted(
    {name for kind in KINDS if kind.__name__ != "BaseModel" for name in kind.model_fields}
)
VALUES = st.recursive(
    st.one_of(st.text(max_size=5), st.integers(), st.booleans(), st.floats()),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(NAMES), inner),
    max_leaves=3,
)


@given(
    st.sampled_from([[], ["output"], ["sources", "a"], ["history"]]), st.sampled_from(NAMES), VALUES
)
def test_any_value_anywhere_is_accepted_or_refused_but_never_a_crash(table, name, value):
    values = {"sources": {"a": {"servers": "h:1", "topics": "t"}}, "output": {"servers": "h:1"}}
    assign(values, [*table, name], value)
    try:
        outcome = validated(Settings, values)
    except InputError as error:
        outcome = str(error)
    assert isinstance(outcome, Settings) or outcome.startswith("settings: ")


def test_the_manual_lists_every_setting():
    page = (Path(__file__).parents[2] / "docs" / "settings.md").read_text()
    listed = [name for name in NAMES if f"`{name}`" in page or f"[{name}" in page]
    assert listed == NAMES
