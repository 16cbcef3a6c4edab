"""Earlier releases, taken from the clone's history, to write the files that users have stored.

A release's source and its compiled kernels stay in the user's cache folder, so only the first run
on a machine compiles.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs

from tests.needs import missing

RELEASES = {"0.1.0": "9a93625", "0.2.0": "3c7e014"}  # with their commits

# In place of `rainbow-broker`: python(release, *COMMAND, "enrich", ...)
COMMAND = ("-c", "from broker_module.cli import main; main()")


def source(release):
    """The folder that holds this release's `broker_module`."""
    commit = RELEASES[release]
    cache = platformdirs.user_cache_path("rainbow-broker-tests", ensure_exists=True)
    folder = cache / f"release-{commit}"
    if not folder.is_dir():
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            unpacked = Path(scratch, "release")
            _unpack(commit, ["broker_module"], unpacked)
            with suppress(OSError):  # another run of the tests was quicker
                unpacked.rename(folder)
    return folder


def manual(release, folder):
    """Make `folder`, with this release's pages and examples in it."""
    _unpack(RELEASES[release], ["README.md", "docs", "examples"], folder)
    return folder


def _unpack(commit, paths, folder):
    command = ["git", "archive", commit, *paths]
    archive = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True)
    if archive.returncode:
        missing(f"the clone does not have commit {commit}")
    folder.mkdir()
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)


def environment(release):
    """The variables under which Python imports this release, unless it starts in the clone."""
    folder = source(release)
    return os.environ | {"PYTHONPATH": str(folder), "NUMBA_CACHE_DIR": str(folder / "kernels")}


def python(release, *arguments, cwd, **options):
    """Run Python with this release, in a test's own folder. `options` are `subprocess.run`'s."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=environment(release), check=True, **options)
