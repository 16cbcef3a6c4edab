"""The commands that read files: `enrich` beside the reference stack, their growth and start-up."""

import contextlib
import io
import shutil
import tempfile
from functools import partial
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet
from zlib_ng import gzip_ng

from benchmarks import alerts, fits, peer
from benchmarks.catalogue import usual_catalogue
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
    arguments = [path, "-o", output, "--galaxies", usual_catalogue()]
    with contextlib.redirect_stderr(io.StringIO()):
        enrich.main(list(map(str, arguments)), standalone_mode=False)


def _read_and_write(path, output):
    """Read the file or the folder's files, and write the bytes of `output` again."""
    for each in path.iterdir() if path.is_dir() else [path]:
        each.read_bytes()
    shutil.copyfile(output, output.with_name("copy"))


def enriching(data, size, scratch, other):
    for name, messages, write, file in cases(data, size):
        path = write(messages, scratch / file)
        arguments = [str(path), "-o", str(scratch / "other.avro")]
        formats = (".parquet", ".jsonl") if file == "ztf" else ()
        theirs, *times = beside(
            peer.process,
            messages[:: max(len(messages) * 50 // size, 1)],
            *(partial(_enrich, path, scratch / f"out{suffix}") for suffix in (*formats, ".avro")),
            partial(_read_and_write, path, scratch / "out.avro"),
            *other.jobs("enrich.main(arguments, standalone_mode=False)", arguments=arguments),
        )
        times = [seconds / len(messages) for seconds in times]
        ours, least, *others = times[len(formats) :]
        against("`enrich` to .avro", name, ours, theirs, others, least)
        for suffix, seconds in zip(formats, times):
            against(f"`enrich` to {suffix}", name, seconds, theirs)


def growth(data, size, scratch):
    """Whole commands, start-up included."""

    def compare(what, small, large):
        (short, less), (long, more) = small, large
        row(what, f"{duration(short)} then {duration(long)}; {less:.0f} then {more:.0f} MB")

    runs, refits = [], []
    packets, again = scratch / "packets.parquet", scratch / "again.parquet"
    for count in (size, 10 * size):
        path = alerts.write_container(alerts.ztf_messages(data, count), scratch / "grown.avro")
        runs.append(command("enrich", path, "-o", packets, "--galaxies", usual_catalogue()))
        refits.append(command("enrich", packets, "-o", again, "--galaxies", usual_catalogue()))
        whole = warm(_enrich, packets, again, repeats=1) / count
        least = once(_copy_parquet, packets, again) / count
        needs = f"{duration(least)} for pyarrow to read and write it"
        row(f"`enrich` on {count:,} packets, each", f"{duration(whole)}, against {needs}")
    compare(f"`enrich`, {size:,} then ten times the alerts", *runs)
    compare(f"`enrich`, {size:,} then ten times the packets", *refits)
    runs = []
    for count in (200 * size, 2000 * size):
        pyarrow.csv.write_csv(fits.table(fits.bts(data), count)[0], scratch / "points.csv")
        runs.append(_fit(scratch / "points.csv"))
    compare(f"`fit`, {200 * size:,} then ten times the rows", *runs)


def _copy_parquet(path, output):
    pyarrow.parquet.write_table(pyarrow.parquet.read_table(path, use_threads=False), output)


def _fit(path):
    return command("fit", path, "--flux-unit", "nJy", "-o", path.with_name("out.parquet"))


def floor(data, size, scratch):
    tarball = alerts.write_tarball(alerts.ztf_messages(data, 2 * size), scratch / "ztf.tar.gz")
    with on_cores(2):
        jobs = partial(_inflate, tarball), partial(_enrich, tarball, scratch / "out.avro")
        least, whole = (seconds / (2 * size) for seconds in in_turn(*jobs))
    needs = f"{duration(least)} to inflate it"
    row(
        "`enrich`, a ZTF alert from a tarball, two cores",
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
    rounds = [[once(afresh, checkout) for checkout in checkouts.values()] for _ in range(2)]
    for name, seconds in zip(checkouts, zip(*rounds)):
        row(name, " and ".join(map(duration, seconds)))
