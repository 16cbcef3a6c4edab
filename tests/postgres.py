"""A real PostgreSQL server: in a container where Docker runs, else the one installed here."""

import os
import secrets
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.kafka import docker_runs, free_ports
from tests.needs import missing

USER, PASSWORD = "rainbow", "pg-secret-7391"


class Server:
    """`stop()` and `start()` keep the data and the port."""

    def __init__(self):
        [self.port] = free_ports(1)

    def url(self, database="postgres"):
        return f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self, like="template1"):
        """The URL of an empty database, or of a copy of the one that has this name."""
        import psycopg

        name = f"history_{secrets.token_hex(4)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {like}")
        return self.url(name)

    def wait_until_ready(self):
        import psycopg

        deadline = time.monotonic() + 120
        while True:
            try:
                return psycopg.connect(self.url()).close()
            except psycopg.OperationalError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.2)


class ContainerServer(Server):
    def __init__(self):
        from testcontainers.postgres import PostgresContainer

        super().__init__()
        self.container = PostgresContainer("postgres:16", username=USER, password=PASSWORD)
        self.container.with_bind_ports(5432, ("127.0.0.1", self.port)).start()
        self.wait_until_ready()

    def start(self):
        self.container.get_wrapped_container().start()
        self.wait_until_ready()

    def stop(self):
        self.container.get_wrapped_container().kill()

    def cpu_seconds(self):
        statistics = self.container.get_wrapped_container().stats(stream=False, one_shot=True)
        return statistics["cpu_stats"]["cpu_usage"]["total_usage"] / 1e9

    def remove(self):
        self.container.stop()


class LocalServer(Server):
    def __init__(self, programs):
        super().__init__()
        self.programs = programs
        self.user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        self.folder = Path(tempfile.mkdtemp(prefix="rainbow-postgres-"))
        if self.user:
            shutil.chown(self.folder, self.user)
        (self.folder / "password").write_text(PASSWORD)
        self._run("initdb", "-U", USER, "--pwfile=password", "-A", "scram-sha-256", "--no-sync")
        self.start()

    def _run(self, program, *arguments):
        command = [self.programs / program, "-D", self.folder / "data", *arguments]
        subprocess.run(
            command, cwd=self.folder, user=self.user, check=True, stdout=subprocess.DEVNULL
        )

    def start(self):
        # A killed server loses nothing without fsync; only a power cut would.
        options = f"-p {self.port} -h 127.0.0.1 -k '' -F"
        self._run("pg_ctl", "-l", "log", "-o", options, "-t", "120", "start")
        self.wait_until_ready()

    def stop(self):
        """Stop as a crash does: no checkpoint, and open transactions are cut off."""
        if (self.folder / "data" / "postmaster.pid").exists():
            self._run("pg_ctl", "-m", "immediate", "stop")

    def cpu_seconds(self):
        """Of all the server's processes, those that have ended too. Linux only."""
        main = (self.folder / "data" / "postmaster.pid").read_text().split()[0]
        ticks = 0
        for process in main, *Path(f"/proc/{main}/task/{main}/children").read_text().split():
            with suppress(OSError):  # it has just ended
                fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
                ticks += sum(map(int, fields[11:15]))  # user and system; its own and its children's
        return ticks / os.sysconf("SC_CLK_TCK")

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder)


def _installed_programs():
    on_path = shutil.which("pg_ctl")
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    return Path(on_path).resolve().parent if on_path else next(reversed(debian), None)


@contextmanager
def running_server():
    if docker_runs():
        server = ContainerServer()
    elif programs := _installed_programs():
        server = LocalServer(programs)
    else:
        missing("no Docker engine and no PostgreSQL server (pg_ctl) installed")
    try:
        yield server
    finally:
        server.remove()


@pytest.fixture(scope="session")
def postgres():
    """The server. A test that stops it starts it again."""
    with running_server() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """The URL of an empty database, with the password `tests.postgres.PASSWORD` in it."""
    return postgres.new_database()
