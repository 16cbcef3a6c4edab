"""Files, folders and tarballs as users bring them."""

import gzip
import io
import os
import random
import tarfile
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from broker_module.alerts.batch import concatenate
from broker_module.alerts.files import read_batches, read_messages
from broker_module.errors import InputError
from tests.alerts.samples import (
    MJD,
    assert_same,
    container,
    decode,
    detection,
    limit,
    rubin,
    source,
    ztf,
    ztf_alert,
)
from validation.fuzz import damage


def read(paths, size=1000):
    """The alerts and problems, which must be the same by both ways of reading."""
    batches, messages = read_batches(paths, size=size), read_messages(paths)
    alerts = concatenate([batch.alerts for batch in batches])
    assert_same(alerts, decode(*(message for _, message in messages)))
    assert [mjd for mjd, _ in messages] == sorted(alerts.heads["mjd"]) == list(alerts.heads["mjd"])
    assert len(batches) == len(messages) == len(alerts.heads)
    assert batches.problems == messages.problems
    return alerts, {Path(name).name: reason for name, reason in batches.problems}


def days(alerts):
    return np.round(alerts.heads["mjd"] - MJD).tolist()


def tarball(path, members, mode="w:gz"):
    with tarfile.open(path, mode) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def parquet(records):
    stream = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records), stream)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("folder", "count"), [("ztf_alerts", 551), ("rubin_alerts", 199), ("elasticc", 11_124)]
)
def test_every_shared_alert_is_read(data, folder, count):
    alerts, problems = read(data / folder, size=97)
    assert (len(alerts.heads), problems) == (count, {})


def test_every_kind_of_file_is_merged_in_time_order(tmp_path):
    (tmp_path / "night" / "deeper").mkdir(parents=True)
    (tmp_path / "night" / "a.avro").write_bytes(ztf(detection(7)))
    (tmp_path / "night" / "deeper" / "no_suffix").write_bytes(rubin(source(1)))
    many = [ztf_alert(detection(day)) for day in (9, 2, 5)]
    (tmp_path / "night" / "many.avro").write_bytes(container(many, codec="deflate"))
    (tmp_path / "b.parquet").write_bytes(parquet([ztf_alert(detection(day)) for day in (8, 3)]))
    members = {"x/1.avro": ztf(detection(6)), "2.parquet": parquet([ztf_alert(detection(4))])}
    paths = [tarball(tmp_path / "ztf.tar.gz", members), tmp_path / "b.parquet", tmp_path / "night"]
    alerts, problems = read(paths, size=2)
    assert (days(alerts), problems) == (list(range(1, 10)), {})
    assert_same(read(paths[::-1])[0], alerts)
    assert [len(batch.origins) for batch in read_batches(paths, size=4)] == [4, 4, 1]


def test_wire_messages_are_replayed_unchanged(tmp_path):
    messages = [ztf(), rubin(source(1))]
    for i, message in enumerate(messages):
        (tmp_path / f"{i}.avro").write_bytes(message)
    assert [message for _, message in read_messages(tmp_path)] == messages


def test_other_files_in_a_folder_are_passed_over_but_not_when_named(tmp_path):
    others = {
        "INDEX.csv": b"file,objectId\n",
        "truth.parquet": parquet([{"kind": "sn_ia"}]),
        "packets.avro": container([1], "int"),
        "_SUCCESS": b"",
        "movie.mp4": b"\0\0\0\x18ftypmp42",
        "._a.avro": b"\0\x05\x16\x07",
    }
    for name, content in (others | {"a.avro": ztf()}).items():
        (tmp_path / name).write_bytes(content)
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to(tmp_path)
    alerts, problems = read([tmp_path, tmp_path / "a.avro"])
    assert (days(alerts), problems) == ([0], {})
    assert set(read([tmp_path / name for name in others] + [tmp_path])[1]) == set(others)


def test_a_corrupt_file_is_reported_and_hides_no_other(tmp_path):
    many = container([ztf_alert(detection(day)) for day in (1, 2, 3)], sync_interval=1)
    contents = {
        "a_cut.avro": ztf()[:-30],
        "b_empty.avro": b"",
        "c_page.avro": b"<html>Not found</html>",
        "d_cut.parquet": parquet([ztf_alert()])[:-30],
        "e_cut_late.avro": many[:-30],
        "f_nowhere.parquet": parquet([ztf_alert(ra=None), ztf_alert(detection(4))]),
        "g_rounded.parquet": parquet([ztf_alert() | {"candid": 1e18}]),
        "h_junk.tar.gz": b"junk",
        "i_packed.avro.gz": gzip.compress(ztf()),
        "i_cut_rubin.avro": rubin()[:-5],
    }
    for name, content in (contents | {"z.avro": ztf()}).items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "j_gone.avro").symlink_to(tmp_path / "nothing")
    alerts, problems = read(tmp_path)
    assert days(alerts) == [0, 1, 2, 4]
    assert set(problems) == {*contents, "j_gone.avro"}
    assert "floating point" in problems["g_rounded.parquet"]


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz"])
def test_tarballs_whole_cut_and_damaged(tmp_path, mode):
    noise = random.Random(0).randbytes
    members = {
        f"{day}.avro": container([ztf_alert(detection(day)) | {"cutoutScience": noise(60_000)}])
        for day in range(40)
    }
    path = tarball(tmp_path / f"night.tar{mode[1:].replace(':', '.')}", members, mode)
    alerts, problems = read(path)
    assert (days(alerts), problems) == (list(range(40)), {})

    whole = path.read_bytes()
    middle = whole.index(b"30.avro") if mode == "w" else 3 * len(whole) // 4
    for content in (whole[:middle], whole[:middle] + b"?" * 200 + whole[middle + 200 :]):
        path.write_bytes(content)
        alerts, problems = read(path)
        assert days(alerts)[:10] == list(range(10))
        assert "tarball" in problems[path.name]


def test_nothing_to_read_is_an_error(tmp_path):
    with pytest.raises(InputError, match="no such file or folder"):
        read_batches(tmp_path / "absent")
    with pytest.raises(InputError, match=f"no alerts in {tmp_path}"):
        read_batches(tmp_path)
    (tmp_path / "a.avro").write_bytes(ztf()[:-30])
    with pytest.raises(InputError, match=r"a\.avro: .*truncated"):
        read_messages(tmp_path)


@pytest.mark.parametrize("reader", [read_batches, read_messages])
def test_memory_does_not_grow_with_the_input(tmp_path, reader):
    message = ztf(previous=[limit(-1)] * 1000)
    start = message.index(message[-16:]) + 16
    peaks = []
    for count in (1, 1200, 3600):
        (tmp_path / "a.avro").write_bytes(message[:start] + message[start:] * count)
        tracemalloc.start()
        found = []
        for _ in reader(tmp_path, progress=found.append):
            pass
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert sum(found) == count
    assert peaks[2] < 1.3 * peaks[1]


def test_damaged_files_of_every_kind_raise_nothing(tmp_path):
    records = [ztf_alert(detection(day), [limit(-1), detection(-2)]) for day in range(5)]
    members = {"a.avro": ztf(), "b.avro": container(records, codec="deflate", sync_interval=1)}
    sound = members | {"c.parquet": parquet(records)}
    for name in ("d.tar", "e.tar.gz", "f.tar.xz"):
        sound[name] = tarball(tmp_path / name, members, "w:" + name[6:]).read_bytes()
    rng = random.Random(0)
    for copy in range(150):
        for name, content in sound.items():
            (tmp_path / f"{copy}{name}").write_bytes(
                damage(rng, content[::-1])[::-1] if copy % 2 else damage(rng, content)
            )
    alerts, problems = read(tmp_path)
    assert min(len(alerts.heads), len(problems)) > 300


def peak_bytes(function):
    """What it returns, and the most memory that Python and Arrow took for it."""
    before, pool = pa.default_memory_pool(), pa.proxy_memory_pool(pa.default_memory_pool())
    _POOLS.append(pool)
    pa.set_memory_pool(pool)
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1] + pool.max_memory()
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(before)


_POOLS = []  # a pool must outlive whatever it gave out


@pytest.mark.parametrize("kind", [tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE, tarfile.XGLTYPE])
def test_a_huge_tar_header_is_refused_unread(tmp_path, kind):
    header = tarfile.TarInfo("long")
    header.type, header.size = kind, 4 << 30
    zeros = gzip.compress(bytes(1 << 20))
    (tmp_path / "bomb.tar.gz").write_bytes(gzip.compress(header.tobuf()) + zeros * 4096)
    tarball(tmp_path / "sound.tgz", {"x" * 300 + ".avro": ztf()})
    read(tmp_path / "sound.tgz")
    (alerts, problems), peak = peak_bytes(lambda: read(tmp_path))
    assert (days(alerts), peak < 50e6) == ([0], True)
    assert "header is over the limit" in problems["bomb.tar.gz"]


def test_a_large_parquet_file_in_a_tarball(tmp_path):
    stamp = random.Random(0).randbytes
    records = [ztf_alert(detection(day)) | {"cutoutScience": stamp(6 << 20)} for day in range(3)]
    members = {"a.parquet": parquet(records), "b.avro": ztf(detection(3))}
    alerts, problems = read(tarball(tmp_path / "night.tar", members, "w"))
    assert (days(alerts), problems) == ([0, 1, 2, 3], {})


@pytest.mark.parametrize(("n_alerts", "n_rows"), [(1, 10**6), (20, 50_000), (10**6, 0)])
def test_parquet_of_millions_of_equal_rows_is_refused_unread(tmp_path, n_alerts, n_rows):
    one = pa.Table.from_pylist([ztf_alert(previous=[detection(-1)])])
    rows = one["prv_candidates"].chunk(0).values.take(np.zeros(n_alerts * n_rows, int))
    table = one.select(["objectId", "candid", "candidate"]).take(np.zeros(n_alerts, int))
    history = pa.ListArray.from_arrays(np.arange(n_alerts + 1) * n_rows, rows)
    options = {"compression": "zstd", "write_statistics": False}
    pq.write_table(
        table.append_column("prv_candidates", history), tmp_path / "a.parquet", **options
    )
    (tmp_path / "b.avro").write_bytes(ztf())
    read(tmp_path / "b.avro")
    (alerts, problems), peak = peak_bytes(lambda: read(tmp_path))
    assert (days(alerts), peak < 50e6) == ([0], True)
    assert "over the limit" in problems["a.parquet"]
