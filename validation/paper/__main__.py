"""Rerun the paper's experiments on a data folder, and write the page of results."""

from __future__ import annotations

import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path

import click

from broker_module.errors import RainbowError
from broker_module.output import replacing
from validation.markdown import DOCS, table
from validation.paper import classification, engines, held_out, peak_times, temperatures, yse
from validation.paper.page import Section, prose
from validation.paper.peers import Cache
from validation.paper.setting import Setting

EXPERIMENTS = {
    module.__name__.rpartition(".")[2]: module.run
    for module in (held_out, peak_times, classification, yse, temperatures, engines)
}
PAGE = DOCS / "validation.md"
FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Default: docs/validation.md")
@click.option("--cache", type=FOLDER, help="Keep the peers' fits and the forests here.")
@click.option("--only", multiple=True, type=click.Choice(list(EXPERIMENTS)), help="Repeatable.")
@click.option("--tuning", is_flag=True, help="Score the training side; test objects stay unseen.")
@click.option("--quick", is_flag=True, help="A few objects, to see that everything runs.")
def main(
    data: Path, output: Path | None, cache: Path | None, only: tuple[str, ...], **switches: bool
) -> None:
    """Rerun the experiments of Russeil et al. (2024) on the public light curves in DATA."""
    if output is None and (only or any(switches.values())):
        raise click.UsageError("only a full run may write docs/validation.md: give -o")
    warnings.filterwarnings("ignore", ".*RainbowFit is experimental")
    page = output or PAGE
    page.parent.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory() as spare, replacing(page) as partial:
            setting = Setting(data, page, Cache(cache or Path(spare)), **switches)
            sections = []
            for name in only or EXPERIMENTS:
                click.echo(f"Running {name}", err=True)
                sections.append(EXPERIMENTS[name](setting))
            partial.write_text(_page(sections, setting), encoding="utf-8")
    except (RainbowError, OSError) as error:
        raise click.ClickException(str(error)) from error
    click.echo(f"Wrote {page}", err=True)


def _page(sections: list[Section], setting: Setting) -> str:
    claims = [
        [claim.statement, claim.found, "yes" if claim.holds else "no"]
        for section in sections
        for claim in section.claims
    ]
    scored = (
        "**This run scores the objects that were trained and tuned on.**"
        if setting.tuning
        else "Nothing was tuned on the objects scored."
    )
    warning = []
    if setting.quick:
        warning.append("**This is a quick run on a few objects: its numbers mean nothing.**")
    blocks = [
        "# The paper, reproduced",
        prose("""In a clone, `uv run python -m validation.paper DATA` reruns the experiments of
        Russeil et al. (2024, arXiv:2310.02916) and writes this page. `DATA` is the folder that
        [`rainbow-broker data`](data.md) builds."""),
        *warning,
        prose(f"""Four methods get the same points: Rainbow with default settings; its `paper`
        preset, which is plain least squares; the paper's baseline of one Bazin fit per band; and
        light-curve {version("light-curve")}'s Rainbow (Bazin, sigmoid temperature,
        `least_squares`). {scored} Our samples are several times smaller than the paper's, so round
        brackets give 95% intervals from resampling the objects."""),
        "## The paper's claims",
        prose("""These use the `paper` preset. Yes or no goes by the value, whatever its interval.
        nRMSEo is the error on held-out points."""),
        table(["The paper says", "We find", "Reproduced"], claims),
    ]
    for section in sections:
        blocks += [f"## {section.title}", *section.blocks]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    main()
