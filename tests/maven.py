"""Single Java artifacts, fetched once through Maven into the user's cache folder."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import platformdirs

from tests.needs import missing


def artifact(coordinates):
    """The file of `group:artifact:version[:packaging[:classifier]]`."""
    cache = platformdirs.user_cache_path("rainbow-broker-tests", ensure_exists=True)
    folder = cache / coordinates.replace(":", "_")
    if not folder.is_dir():
        if not (shutil.which("mvn") and shutil.which("java")):
            missing(f"{coordinates} needs Java 17 and Maven")
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy"
            options = [f"-Dartifact={coordinates}", f"-DoutputDirectory={scratch}/fetched"]
            done = subprocess.run(
                ["mvn", "-q", "-B", goal, *options], cwd=scratch, capture_output=True, text=True
            )
            if done.returncode:
                missing(f"Maven could not fetch {coordinates}: {done.stdout[:500]}")
            Path(scratch, "fetched").rename(folder)
    (path,) = folder.iterdir()
    return path
