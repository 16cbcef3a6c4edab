"""Checksums, progress and resumption."""

import hashlib
import random
import re
from pathlib import PurePosixPath

import pytest
from click.testing import CliRunner

from broker_module.cli import data as command
from broker_module.training.datasets.public import download
from broker_module.training.datasets.public.catalogue import catalogue
from broker_module.training.datasets.public.download import Downloader, DownloadError
from broker_module.training.datasets.public.folder import missing
from tests.training.public.archives import tarball

ALERT = random.Random(0).randbytes(200_000)


@pytest.fixture
def alert(server, folder):
    """Where the one alert on offer belongs."""
    server.offer("alerts", "test data/a+b.avro", ALERT, saved_as="ztf_alerts/one.avro")
    return folder / "ztf_alerts/one.avro"


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_alerts_are_fetched_once_and_nothing_else_is_left(server, fetch, folder, alert):
    night = tarball({"./1.avro": b"first", "./2.avro": b"second", "./3.avro": b"not ours"})
    for number in (1, 2):
        saved_as = f"ztf_alerts/v3/{number}.avro"
        server.offer("alerts", "night.tar.gz", night, member=f"./{number}.avro", saved_as=saved_as)
    server.offer("mallorn", "train_log.csv", b"not asked for")

    assert "alerts: fetching 0.2 MB" in fetch("alerts")
    assert [(folder / name).read_bytes() for name in files_in(folder)] == [
        ALERT,
        b"first",
        b"second",
    ]
    assert "already in" in fetch("alerts")
    assert sorted(server.requests) == ["a+b.avro", "night.tar.gz"]

    alert.unlink()
    fetch("alerts")
    assert alert.read_bytes() == ALERT
    assert server.requests[2:] == ["a+b.avro"]


def test_passing_faults_are_outlasted(server, fetch, alert):
    server.faults = ["cut", 503]
    fetch("alerts")
    assert alert.read_bytes() == ALERT


def test_a_second_run_fetches_only_what_the_first_lacks(server, fetch, folder, alert, monkeypatch):
    monkeypatch.setattr(download, "CONNECTIONS", 1)
    server.offer("alerts", "two.avro", b"two", saved_as="ztf_alerts/two.avro")
    server.faults = [None, "cut", 503, 429]
    with pytest.raises(DownloadError, match=r"two\.avro.*429.*Run the command again"):
        fetch("alerts")
    fetch("alerts")
    assert files_in(folder) == ["ztf_alerts/one.avro", "ztf_alerts/two.avro"]
    assert server.requests.count("a+b.avro") == 1


def test_a_file_that_two_parts_need_is_fetched_once(server, fetch, folder, alert):
    server.offer("hsf", "test data/a+b.avro", ALERT, saved_as="copy.avro")
    fetch("alerts", "hsf")
    assert files_in(folder) == ["copy.avro", "ztf_alerts/one.avro"]
    assert server.requests == ["a+b.avro"]


def test_progress_adds_up_across_broken_connections(server, alert, tmp_path):
    server.offer("alerts", "two.avro", b"two")
    server.faults = ["cut", "cut"]
    steps = []
    Downloader(tmp_path, server.url).fetch(server.catalogue * 2, steps.append)
    assert sorted(steps) == [3, len(ALERT)]


@pytest.mark.parametrize("left", [b"garbled", ALERT, ALERT + b"more"], ids=len)
def test_whatever_an_earlier_run_left_gives_the_right_file(fetch, folder, alert, left):
    (folder / ".downloads").mkdir(parents=True)
    (folder / ".downloads" / hashlib.sha256(ALERT).hexdigest()).write_bytes(left)
    fetch("alerts")
    assert alert.read_bytes() == ALERT
    assert files_in(folder) == ["ztf_alerts/one.avro"]


@pytest.mark.parametrize("served", [ALERT[::-1], ALERT[:-1], ALERT * 3, b"<html>"], ids=len)
def test_another_file_is_refused_and_not_kept(server, fetch, folder, alert, served):
    server.files = dict.fromkeys(server.files, served)
    with pytest.raises(DownloadError, match=r"a%2Bb\.avro does not have the expected checksum"):
        fetch("alerts")
    assert files_in(folder) == []


def test_a_file_that_has_gone_is_named(server, fetch, alert):
    server.files.clear()
    with pytest.raises(DownloadError, match=r"a%2Bb\.avro: 404"):
        fetch("alerts")


def test_an_archive_is_judged_by_its_contents(server, tmp_path):
    files = {"SN Ia/a.dat": b"a" * 999, "SN II/b.dat": b"b"}
    repository = {f"top/curves/{name}": contents for name, contents in files.items()}
    server.offer_folder("ztf_supernovae", "curves", files, tarball(repository))
    (address,) = server.files

    for wrong in (tarball({**repository, "top/curves/c.dat": b"c"}), tarball(repository)[:99]):
        server.files[address] = wrong
        with pytest.raises(DownloadError, match="checksum"):
            Downloader(tmp_path, server.url).fetch(server.catalogue, int)
    server.files[address] = tarball({"top/README": b"", **repository}, level=1)
    Downloader(tmp_path, server.url).fetch(server.catalogue, int)
    assert files_in(tmp_path) == [server.catalogue[0].sha256]


def test_a_mirror_must_be_a_web_address(server, folder):
    done = CliRunner().invoke(command.data, [str(folder), "--mirror", "127.0.0.1:1"])
    assert done.exit_code == 2
    assert "http://" in done.output


def test_the_catalogue_pins_everything():
    downloads = catalogue()
    assert {each.part for each in downloads} == set(command.PARTS)
    for each in downloads:
        assert re.fullmatch("[0-9a-f]{64}", each.sha256)
        assert each.kind == "package" or re.fullmatch("[0-9a-f]{40}", each.version)
        assert bool(each.saved_as) == (each.part in ("alerts", "hsf", "templates"))
        assert not {"..", "/"} & set(PurePosixPath(each.saved_as).parts)


def test_the_catalogues_checksums_are_those_of_the_alerts(fetched):
    alerts = [each for each in catalogue() if each.saved_as and not each.member]
    assert len(alerts) > 150
    for alert in alerts:
        assert hashlib.sha256(fetched(alert.saved_as).read_bytes()).hexdigest() == alert.sha256


def test_the_data_folder_lacks_nothing_that_the_command_makes(data, fetched):
    absent = missing(data, catalogue())
    kept_apart = [each for each in absent if each.saved_as and fetched(each.saved_as).exists()]
    assert absent == kept_apart
