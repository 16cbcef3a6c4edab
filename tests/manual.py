"""Run the manual's commands and programs as a new user would, outside the checkout.

    python -m tests.manual SOURCE DATA [--train] [--release 0.2.0]

SOURCE is a wheel or a git URL. Nothing is installed but what the pages' own `pip` lines ask for.
DATA stands in for what `rainbow-broker data` would fetch, and a Kafka of our own for the one on
`localhost:9092`. Messages go to a server of our own too.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import click
import httpx

from tests import releases
from tests.kafka import Cluster, free_ports, wait_for
from tests.needs import kept_apart
from tests.notify.receivers import Webhook
from tests.pages import ROOT, blocks_of

# The other pages use the files and topics that these leave.
FIRST = ["README.md", "docs/tutorial.md", "docs/operating.md", "docs/desk.md"]
ELSEWHERE = {
    "CONTRIBUTING.md": "its commands are CI's own; tests/test_extending.py follows its steps",
    "docs/architecture.md": "it has no commands, and those of 0.2.0's are CI's own",
    "docs/ampel.md": "tests/hosts runs its jobs in AMPEL",
    "docs/antares.md": "tests/hosts runs it beside the devkit",
    "docs/fink.md": "tests/hosts runs it on Spark",
    "docs/new-survey.md": "its steps edit the package; tests/test_extending.py follows them",
    "docs/live-streams.md": "it needs an account; tests/worker runs its settings on a local Kafka",
}
SLOW = "docs/training.md"


class User:
    """Somebody with an empty environment, and the clone's examples at hand."""

    def __init__(self, folder, clone, source, data, kafka):
        self.folder, self.source, self.kafka = folder, source, kafka
        subprocess.run(["uv", "venv", "-q", folder / "env"], check=True)
        shutil.copytree(clone / "examples", folder / "examples")
        _link_data(folder / "data", data.resolve())
        self.environment = {
            "PATH": f"{folder}/env/bin:{os.defpath}",
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            "PYTHONUNBUFFERED": "1",
            "https_proxy": f"http://127.0.0.1:{free_ports(1)[0]}",  # so that no download can start
        }

    def follow(self, page):
        program = []
        for language, file, text in blocks_of(page):
            text = text.replace("localhost:9092", self.kafka.servers)
            if file:
                (self.folder / file).write_text(text)
            elif language == "python":
                program.append(text)
            elif language == "sh":
                for line in text.splitlines():
                    self.type(shlex.split(line, comments=True))
        if program:
            (self.folder / "program.py").write_text("\n".join(program))
            self.type(["python", "program.py"])

    def type(self, words):
        click.echo(f"  {shlex.join(words)}")
        if words[:2] == ["pip", "install"]:
            return self.install(words[2])
        with tempfile.NamedTemporaryFile("w+") as output:
            process = subprocess.Popen(
                words, cwd=self.folder, env=self.environment, stdout=output, stderr=output
            )
            said = Path(output.name).read_text
            try:
                if has_worked := self.sign_of_work(words, said):
                    wait_for(lambda: process.poll() is not None or has_worked(), words)
                    assert process.poll() is None, f"it should go on until Ctrl-C:\n{said()}"
                    process.send_signal(signal.SIGINT)
                assert process.wait(3000) == 0, said()
            finally:
                process.kill()
            assert not re.search("Traceback|Warning", said()), said()
        return None

    def install(self, name):
        if name.startswith("."):
            name = f"rainbow-broker{name[1:]} @ {self.source}"
        pins = ROOT / ".ci" / "requirements.txt"
        command = ["uv", "pip", "install", "-q", "-p", self.folder / "env", "-c", pins, name]
        subprocess.run(command, cwd=self.folder, check=True)

    def sign_of_work(self, words, said):
        """For a command that runs until Ctrl-C: how to tell that it has done its job."""
        if words[0] != "rainbow-broker" or "--check" in words:
            return None
        if words[1] == "serve" or "--web" in words:
            return _page_has_sources
        if words[1] == "notify":
            ends = {"--test", "--to-end"}.intersection(words)
            return None if ends else lambda: "Up to date" in said()
        if words[1] == "run":
            return lambda: self.kafka.committed("rainbow-broker", "alerts") > 0
        return (lambda: "ZTF" in said()) if words[1] == "tail" else None


def _link_data(folder, data):
    """A folder of links, so that `rainbow-broker data` finds its files and leaves DATA alone."""
    folder.mkdir()
    for part in data.glob("[!.]*"):
        (folder / part.name).symlink_to(part)
    for name, path in kept_apart(data).items():
        if not (folder / name).parent.exists():
            (folder / name).parent.mkdir()
            (folder / name).symlink_to(path)


def _page_has_sources():
    with suppress(httpx.TransportError):
        return httpx.get("http://127.0.0.1:8000/api/status").json()["n_sources"] > 0


@click.command(help=__doc__)
@click.argument("source")
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--train", is_flag=True, help="Follow the page on training too: it takes minutes.")
@click.option(
    "--release",
    type=click.Choice(list(releases.RELEASES)),
    help="Follow that release's manual and examples, with SOURCE installed.",
)
def main(source, data, train, release):
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(Path(folder, "kafka")) as kafka,
        Webhook() as webhook,
    ):
        Path(folder, "urls.txt").write_text(webhook.url)
        clone = releases.manual(release, Path(folder, "clone")) if release else ROOT
        pages = [*clone.glob("CONTRIBUTING.md"), *clone.glob("docs/*.md")]
        others = sorted(str(page.relative_to(clone)) for page in pages)
        user = User(Path(folder), clone, source, data, kafka)
        for page in dict.fromkeys([*FIRST, *others]):
            click.echo(f"{page}: {ELSEWHERE[page]}" if page in ELSEWHERE else page)
            if page not in ELSEWHERE and (train or page != SLOW):
                user.follow(clone / page)


if __name__ == "__main__":
    main()
