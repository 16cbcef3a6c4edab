"""Checksums, progress and resumption."""

import hashlib
import random
import re
from pathlib import PurePosixPath

import pytest
from click.testing import CliRunner

from broker_module.cli import data as command
from broker_module.training.datasets.public.catalogue import catalogue
from broker_module.training.datasets.public.download import Downloader, DownloadError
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
    assert sorted(server.requests) == [("a+b.avro", None), ("night.tar.gz", None)]

    alert.unlink()
    fetch("alerts")
    assert alert.read_bytes() == ALERT
    assert server.requests[2:] == [("a+b.avro", None)]


def test_a_second_run_goes_on_from_the_last_byte(server, fetch, alert):
    server.faults = ["cut", 503, 429]
    with pytest.raises(DownloadError, match=r"429.*Run the command again"):
        fetch("alerts")
    assert not alert.exists()
    fetch("alerts")
    assert alert.read_bytes() == ALERT
    assert [wanted for _, wanted in server.requests] == [None, *["bytes=100000-"] * 3]


@pytest.mark.parametrize("resumes", [True, False])
def test_progress_adds_up_across_broken_connections(server, alert, tmp_path, resumes):
    server.faults, server.resumes, steps = ["cut", "cut"], resumes, []
    downloader = Downloader(tmp_path, server.url, steps.append)
    downloader.fetch(server.catalogue)
    assert downloader.path(server.catalogue[0]).read_bytes() == ALERT
    assert sum(steps) == len(ALERT)
    assert len(steps) > 3


@pytest.mark.parametrize("part", [b"garbled", ALERT, ALERT + b"more"], ids=len)
def test_whatever_an_earlier_run_left_gives_the_right_file(fetch, folder, alert, part):
    (folder / ".downloads").mkdir(parents=True)
    (folder / ".downloads" / f"{hashlib.sha256(ALERT).hexdigest()}.part").write_bytes(part)
    fetch("alerts")
    assert alert.read_bytes() == ALERT
    assert files_in(folder) == ["ztf_alerts/one.avro"]


@pytest.mark.parametrize("served", [ALERT[::-1], ALERT[:-1], ALERT * 3, b"<html>"], ids=len)
def test_another_file_is_refused_and_not_kept(server, fetch, folder, alert, served):
    server.files = dict.fromkeys(server.files, served)
    with pytest.raises(DownloadError, match=r"a%2Bb\.avro does not have the expected checksum"):
        fetch("alerts")
    assert files_in(folder) == []


def test_a_file_that_has_gone_is_named_at_once(server, fetch, alert):
    server.files.clear()
    with pytest.raises(DownloadError, match=r"a%2Bb\.avro: HTTP Error 404"):
        fetch("alerts")
    assert len(server.requests) == 1


def test_an_archive_is_judged_by_its_contents(server, tmp_path):
    files = {"SN Ia/a.dat": b"a" * 999, "SN II/b.dat": b"b"}
    repository = {f"top/curves/{name}": contents for name, contents in files.items()}
    server.offer_folder("ztf_supernovae", "curves", files, tarball(repository))
    (address,) = server.files

    for wrong in (tarball({**repository, "top/curves/c.dat": b"c"}), tarball(repository)[:99]):
        server.files[address] = wrong
        with pytest.raises(DownloadError, match="checksum"):
            Downloader(tmp_path, server.url, int).fetch(server.catalogue)
    server.files[address] = tarball({"top/README": b"", **repository}, level=1)
    Downloader(tmp_path, server.url, int).fetch(server.catalogue)
    assert files_in(tmp_path) == [server.catalogue[0].sha256]


def test_a_mirror_must_be_a_web_address(server, folder):
    done = CliRunner().invoke(command.data, [str(folder), "--mirror", "127.0.0.1:1"])
    assert done.exit_code == 2
    assert "http://" in done.output


def test_the_catalogue_pins_everything():
    downloads = catalogue()
    assert {download.part for download in downloads} == set(command.PARTS)
    for download in downloads:
        assert re.fullmatch("[0-9a-f]{64}", download.sha256)
        assert download.kind == "package" or re.fullmatch("[0-9a-f]{40}", download.version)
        assert bool(download.saved_as) == (download.part == "alerts")
        assert not {"..", "/"} & set(PurePosixPath(download.saved_as).parts)


def test_the_catalogues_checksums_are_those_of_the_alerts(data):
    alerts = [each for each in catalogue() if each.saved_as and not each.member]
    assert len(alerts) > 150
    for alert in alerts:
        assert hashlib.sha256((data / alert.saved_as).read_bytes()).hexdigest() == alert.sha256
