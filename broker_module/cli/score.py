"""`rainbow-broker score`: earlier forecasts against later photometry."""

from __future__ import annotations

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from broker_module.cli.list_options import catalogue_in
from broker_module.cli.past_packets import archived, packet_options
from broker_module.cli.plot import check_picture_format
from broker_module.cli.report import counted, printable, progress
from broker_module.output import replacing
from broker_module.schema.surveys import SURVEY_NAMED

if TYPE_CHECKING:
    from broker_module.scoring.report import Table
    from broker_module.targets.catalogue import Catalogue
    from broker_module.training.stream.archive import Archive


@click.command()
@click.argument("files", metavar="[PACKETS]...", nargs=-1, type=Path)
@packet_options
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Draw the figures in this .png, .pdf, .svg or .jpg file. Needs the `plot` extra.",
)
@click.option("--json", "is_json", is_flag=True, help="Print the figures as JSON.")
def score(files: tuple[Path, ...], plot: Path | None, is_json: bool, **options: Any) -> None:
    """Score the forecasts in packets against the photometry that came later.

    It reads the files that `enrich` or `tail` wrote, or folders of them, or else a topic.
    Magnitudes and peaks need no label. A --catalogue's classes are scored too.

    \b
      rainbow-broker score packets.parquet --plot score.png
    """
    from broker_module.cli.score_table import as_json, print_table

    if plot:
        check_picture_format(plot)
        from broker_module.plotting.scores import plot_scores

    catalogue = catalogue_in(options["catalogue"], options["catalogue_class"])
    with ExitStack() as stack:
        partial = stack.enter_context(replacing(plot, files)) if plot else None
        archive = stack.enter_context(archived(files, options))
        tables = {}
        for survey in sorted(archive.surveys):
            heading, tables[survey] = _tables(archive, survey, catalogue)
            click.echo(f"\n{heading}", err=is_json)
            for table in () if is_json else tables[survey]:
                print_table(table)
        if partial:
            plot_scores({_label(survey): own for survey, own in tables.items()}).savefig(partial)
    if is_json:
        figures = {survey: {t.name: as_json(t) for t in own} for survey, own in tables.items()}
        click.echo(json.dumps(figures, indent=1))
    click.echo(f"\n{_closing(archive, tables)}" + (f" Wrote {plot}." if plot else ""), err=True)


def _tables(archive: Archive, survey: str, catalogue: Catalogue | None) -> tuple[str, list[Table]]:
    """A survey's heading and its tables."""
    from broker_module.scoring.report import class_tables, forecast_tables
    from broker_module.training.stream.grading import grade

    with progress("Grading sources") as advance:
        graded = grade(archive, survey, catalogue, advance)
    heading = (
        f"{_label(survey)}: {counted(archive.surveys[survey], 'packet')} of "
        f"{counted(graded.n_sources, 'source')}, {graded.n_followed:,} with later photometry."
    )
    if graded.n_graded < graded.n_followed:
        heading += f" Magnitudes and peaks are of a random {graded.n_graded:,} of those."
    tables = forecast_tables(graded.outcomes)
    return heading, tables + (class_tables(graded.classified) if catalogue else [])


def _label(survey: str) -> str:
    return SURVEY_NAMED[survey].label if survey in SURVEY_NAMED else printable(survey)


def _closing(archive: Archive, tables: dict[str, list[Table]]) -> str:
    if not any(table.can_judge for own in tables.values() for table in own):
        return "There is too little to judge: give packets of more nights, or of more sources."
    versions = ", ".join(
        f"{printable(version)} ({counted(count, 'packet')})"
        for version, count in archive.versions.most_common(5)
    )
    return (
        "Errors are medians, each ± is one sigma, and 68% should lie inside. "
        f"Forecast: {versions or 'none'}."
    )
