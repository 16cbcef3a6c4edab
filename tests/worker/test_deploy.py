"""The compose file and deploy/, as far as they can be checked without a Docker engine."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import urlopen

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from broker_module import filters
from broker_module.packets.framing import Framer
from broker_module.settings.loading import read_values, validated
from broker_module.settings.sections import Settings
from broker_module.worker.monitor import Monitor
from tests.kafka import free_ports, wait_for
from tests.needs import missing
from tests.notify.receivers import Webhook
from tests.notify.sources import rising
from tests.targets.packets import JULY_4, made
from tests.worker.harness import COMMAND

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def tool(name, *arguments, **env):
    found = shutil.which(name) or shutil.which(name, path=Path(sys.executable).parent)
    if not found:
        missing(f"{name} is not installed; `source .ci/tools` installs it")
    done = subprocess.run(
        [found, *arguments], cwd=ROOT, env={**os.environ, **env}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def services(**env):
    arguments = ["--profile", "scale", "--profile", "notify", "config", "--format", "json"]
    plugin = shutil.which("docker") and not shutil.which("docker-compose")
    if plugin and not subprocess.run(["docker", "compose"], capture_output=True).returncode:
        return json.loads(tool("docker", "compose", *arguments, **env))["services"]
    return json.loads(tool("docker-compose", *arguments, **env))["services"]


def test_compose_publishes_on_loopback_only_and_can_mount_a_folder(tmp_path):
    found = services(ALERTS=str(tmp_path))
    ports = [port for service in found.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    (mount,) = found["replay"]["volumes"]
    assert (mount["type"], mount["source"], mount["read_only"]) == ("bind", str(tmp_path), True)
    unchecked = {name for name, service in found.items() if "healthcheck" not in service}
    assert unchecked == {"simulate", "replay", "subscriber", "notify"}


@pytest.mark.slow
def test_our_services_commands_and_environments_work_against_kafka(
    second_kafka, postgres_url, tmp_path, request
):
    database, kafka = urlsplit(postgres_url), second_kafka
    webhook = Webhook()
    request.addfinalizer(webhook.close)
    found = services(
        SIMULATED_ALERTS="120",
        POSTGRES_PASSWORD=database.password,
        RAINBOW_NOTIFY_URLS=webhook.url,
        AT=str(JULY_4 + 0.1),
    )
    ports = dict(zip(found, free_ports(len(found))))
    processes = {}

    def local(name, text):
        """Only addresses and mount points change."""
        here = {
            "kafka:19092": kafka.servers,
            "postgres:5432/rainbow": f"127.0.0.1:{database.port}{database.path}",
            "8000": str(ports[name]),
            "0.0.0.0": "127.0.0.1",
            "9464": str(ports[name]),
            "/alerts": str(tmp_path / "alerts"),
            "/data": str(tmp_path),
        }
        if text == webhook.url:
            return text
        return re.sub("|".join(map(re.escape, here)), lambda match: here[match[0]], text)

    def start(name):
        env = {key: local(name, value) for key, value in found[name].get("environment", {}).items()}
        arguments = [local(name, word) for word in found[name]["command"]]
        with (tmp_path / name).open("w") as log:
            processes[name] = subprocess.Popen(
                [COMMAND, *arguments], env={**os.environ, **env}, stdout=log, stderr=log
            )
        return processes[name]

    def healthy(name):
        assert processes[name].poll() is None, (tmp_path / name).read_text()
        _, _, *arguments = (local(name, word) for word in found[name]["healthcheck"]["test"])
        return not subprocess.run([sys.executable, *arguments], capture_output=True).returncode

    def rows():
        return len(re.findall(r"^(ztf|lsst):", (tmp_path / "subscriber").read_text(), re.MULTILINE))

    try:
        start("worker"), start("workers")
        assert start("simulate").wait() == start("replay").wait() == 0
        wait_for(lambda: healthy("worker") and healthy("workers"), "the health checks")
        start("subscriber")
        wait_for(lambda: rows() == 120, "the subscriber's table")
        start("page")
        wait_for(lambda: healthy("page"), "the page")
        url = f"http://127.0.0.1:{ports['page']}/api/targets?filter=all"
        wait_for(lambda: json.load(urlopen(url))["count"], "the page's list")
        # So few simulated alerts need not hold a target.
        keys, values = Framer().frame(made(rising("ztf:A", now=JULY_4)))
        kafka.send("rainbow", values, keys)
        start("notify")
        wait_for(lambda: webhook.names == ["A"], "a message")
        assert len(kafka.read("scaled", at_least=120)) == 120
        for name, process in processes.items():
            process.terminate()
            assert process.wait(120) == 0, (tmp_path / name).read_text()
    finally:
        for process in processes.values():
            process.kill()
    assert processes.keys() == {name for name, service in found.items() if "build" in service}
    assert kafka.count("rainbow-rising") > 0


def loaded(text, folder):
    """Settings, with a made-up secret in each file that they name. Nothing is connected to."""
    folder.mkdir()
    for path in re.findall(r'_file = "(.*?)"', text):
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text("postgresql://localhost/made-up")
    (folder / "settings.toml").write_text(text)
    settings = validated(Settings, read_values(folder / "settings.toml"))
    assert all(map(filters.load, settings.filters.values()))
    return settings


def test_the_example_settings_load(tmp_path):
    ztf, rubin = (
        loaded((DEPLOY / "settings" / f"{name}.toml").read_text(), tmp_path / name).sources[name]
        for name in ("ztf", "rubin")
    )
    assert ztf.reads("ztf_20260301_programid1")
    assert not ztf.reads("ztf_20260301_programid2")
    assert rubin.client_config()["security.protocol"] == "sasl_plaintext"
    assert rubin.group.startswith(rubin.username)


def test_the_kubernetes_manifest_is_valid_and_agrees_with_its_settings(tmp_path):
    assert tool("kubernetes-validate", "--strict", "deploy/kubernetes.yaml").count("passed") == 2
    config, deployment = yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text())
    settings = loaded(config["data"]["settings.toml"], tmp_path / "config")
    pod = deployment["spec"]["template"]["spec"]
    assert pod["containers"][0]["ports"][0]["containerPort"] == settings.monitoring.port
    assert pod["terminationGracePeriodSeconds"] > settings.stop_seconds


def test_the_alert_rules_name_real_metrics_and_fire_when_they_should(tmp_path):
    tool("promtool", "check", "config", "deploy/prometheus/prometheus.yml")
    tool("promtool", "test", "rules", "tests/worker/rules_test.yml")
    monitor = Monitor(loaded((DEPLOY / "settings/ztf.toml").read_text(), tmp_path / "ztf"))
    exported = {family.name + "_total" * (family.type == "counter") for family in monitor.collect()}
    assert (
        set(re.findall(r"rainbow_\w+", (DEPLOY / "prometheus/rules.yml").read_text())) <= exported
    )


@pytest.mark.parametrize("extra", ["notify", "postgres", "rubin", "web"])
def test_the_image_pins_every_dependency(extra):
    pins = dict(
        re.findall(r"^(\S+)==(\S+)", (DEPLOY / "requirements.txt").read_text(), re.MULTILINE)
    )
    image = {"extra": extra, "python_version": "3.13", "sys_platform": "linux"}
    for need in map(Requirement, metadata.requires("rainbow-broker")):
        if need.marker is None or need.marker.evaluate(image):
            assert pins[canonicalize_name(need.name)] in need.specifier
