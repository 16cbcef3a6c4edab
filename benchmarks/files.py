"""The commands that read files: `enrich` beside the reference stack, their growth and start-up."""

import contextlib
import io
import statistics
import tempfile
from functools import partial
from pathlib import Path

import pyarrow.csv
from zlib_ng import gzip_ng

from benchmarks import alerts, fits, peer
from benchmarks.timing import against, beside, command, duration, in_turn, on_cores, once, row, warm
from broker_module.cli.enrich import enrich


def cases(data, size):
    """Name, messages and how they are laid in files."""
    ztf = alerts.ztf_messages(data, size)
    yield "ZTF, a file each", ztf, alerts.write_folder, "ztf"
    yield "ZTF, one container", ztf, alerts.write_container, "ztf.avro"
    yield "ZTF, gzipped tarball", ztf, alerts.write_tarball, "ztf.tar.gz"
    folder = alerts.write_folder
    yield "ZTF with forced photometry", alerts.ztf_messages(data, size, True), folder, "forced"
    yield "First detections", alerts.first_detections(data, size), folder, "first"
    yield "Joined ZTF and Rubin", alerts.joined_messages(data, size), folder, "joined"
    yield "Rubin deep field", alerts.rubin_messages(data, size // 5), folder, "deep"


def _enrich(path, output):
    with contextlib.redirect_stderr(io.StringIO()):
        enrich.main([str(path), "-o", str(output)], standalone_mode=False)


def enriching(data, size, scratch):
    for name, messages, write, file in cases(data, size):
        path = write(messages, scratch / file)
        suffixes = (".avro", ".parquet", ".jsonl") if file == "ztf" else (".avro",)
        theirs, *ours = beside(
            peer.process,
            messages[:: max(len(messages) * 50 // size, 1)],
            *(partial(_enrich, path, scratch / f"out{suffix}") for suffix in suffixes),
        )
        for suffix, seconds in zip(suffixes, ours):
            against(f"`enrich` to {suffix}", name, seconds / len(messages), theirs)


def growth(data, size, scratch):
    """Whole commands, start-up included."""

    def compare(what, small, large):
        (short, less), (long, more) = small, large
        row(what, f"{long / short:.1f} times the time; {less:.0f} then {more:.0f} MB")

    runs = []
    for count in (size, 10 * size):
        path = alerts.write_container(alerts.ztf_messages(data, count), scratch / "grown.avro")
        runs.append(command("enrich", path, "-o", scratch / "out.parquet"))
    compare(f"`enrich`, {size:,} then ten times the alerts", *runs)
    runs = []
    for count in (200 * size, 2000 * size):
        pyarrow.csv.write_csv(fits.table(fits.bts(data), count)[0], scratch / "points.csv")
        runs.append(_fit(scratch / "points.csv"))
    compare(f"`fit`, {200 * size:,} then ten times the rows", *runs)


def _fit(path):
    return command("fit", path, "--flux-unit", "nJy", "-o", path.with_name("out.parquet"))


def floor(data, size, scratch):
    folder = alerts.write_folder(alerts.ztf_messages(data, size), scratch / "ztf")
    paths = sorted(folder.iterdir())
    least = warm(lambda: sum(len(path.read_bytes()) for path in paths)) / size
    whole = warm(_enrich, folder, scratch / "out.avro") / size
    needs = f"{duration(least)} to read its file"
    row("`enrich`, a ZTF alert", f"{duration(whole)}: {whole / least:.0f} times {needs}")
    tarball = alerts.write_tarball(alerts.ztf_messages(data, 2 * size), scratch / "ztf.tar.gz")
    with on_cores(2):
        jobs = partial(_inflate, tarball), partial(_enrich, tarball, scratch / "out.avro")
        least, whole = (seconds / (2 * size) for seconds in in_turn(*jobs))
    needs = f"{duration(least)} to inflate it"
    row(
        "The same from a tarball, two cores",
        f"{duration(whole)}: {whole / least:.2f} times {needs}",
    )


def _inflate(path):
    with gzip_ng.open(path) as file:
        while file.read(1 << 20):
            pass


def start_up(data, scratch, first_use, beside=None):
    alert = alerts.write_folder(alerts.ztf_messages(data, 20), scratch / "few")
    pyarrow.csv.write_csv(fits.table(fits.bts(data)[:1])[0], scratch / "one.csv")
    arguments = ("enrich", alert, "-o", scratch / "out.parquet")
    row("`--help`", duration(warm(command, "--help")))
    row("`enrich`, first result once compiled", duration(warm(command, *arguments)))
    row("`fit`, first result once compiled", duration(warm(_fit, scratch / "one.csv")))
    if not first_use:
        return

    def afresh(checkout):
        with tempfile.TemporaryDirectory() as cache:
            command(*arguments, folder=checkout, NUMBA_CACHE_DIR=cache)

    checkouts = {"`enrich`, first use": Path(__file__).parents[1]}
    checkouts |= {f"The same from {beside.name}": beside} if beside else {}
    rounds = [[once(afresh, checkout) for checkout in checkouts.values()] for _ in range(3)]
    for name, seconds in zip(checkouts, zip(*rounds)):
        row(name, duration(statistics.median(seconds)))
