"""A real schema registry: Apicurio, in memory on loopback, through its Confluent interface."""

import subprocess
import urllib.request

import pytest

from tests.kafka import JAVA, free_ports, wait_for
from tests.maven import artifact

VERSION = "2.3.1.Final"


def answers(url):
    try:
        with urllib.request.urlopen(f"{url}/subjects", timeout=5):
            return True
    except OSError:
        return False


@pytest.fixture(scope="session")
def registry_url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("registry")
    archive = artifact(f"io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all")
    subprocess.run(["tar", "xzf", archive, "-C", folder], check=True)
    (port,) = free_ports(1)
    listen = ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"]
    command = [*JAVA, *listen, "-jar", f"apicurio-registry-app-{VERSION}-runner.jar"]
    url = f"http://127.0.0.1:{port}/apis/ccompat/v6"
    with (folder / "registry.log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        wait_for(lambda: server.poll() is not None or answers(url), "the schema registry")
        assert server.poll() is None, f"Apicurio stopped; see {folder}/registry.log"
        yield url
    finally:
        server.kill()
        server.wait()
