"""`rainbow-broker data`"""

from __future__ import annotations

from pathlib import Path

import click

from broker_module.cli.report import progress

PARTS = (
    *("alerts", "deep_field"),
    *("ztf_supernovae", "ztf_non_ia", "ztf_windows", "ztf_agn", "tde_alerts", "tde_forced"),
    *("deep_snia", "atlas_bright", "bts", "yse", "hsf", "slsn", "slsn_temperatures"),
    *("mallorn", "plasticc", "elasticc", "templates", "kilonovae"),
    *("rubin_2026", "fast", "grb_afterglows", "iib_double_peaked", "ztf_hosts", "galaxies"),
)


def _web_address(context: click.Context, option: click.Parameter, value: str | None) -> str | None:
    if value is not None and not value.startswith(("http://", "https://")):
        raise click.BadParameter("it must start with http:// or https://")
    return value


@click.command()
@click.argument("folder", default="data", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--only",
    "parts",
    multiple=True,
    default=PARTS,
    type=click.Choice(PARTS, case_sensitive=False),
    metavar="PART",
    help=f"Only this part; may be repeated. One of {', '.join(PARTS)}.",
)
@click.option(
    "--mirror", metavar="URL", callback=_web_address, help="A server to ask in place of GitHub's."
)
def data(folder: Path, parts: tuple[str, ...], mirror: str | None) -> None:
    """Fetch real alerts, and labelled light curves to train on.

    They go into FOLDER, by default `data`. Every download is checked. If the command is
    interrupted, run it again: it fetches only what is missing.
    """
    from broker_module.training.datasets.public import catalogue
    from broker_module.training.datasets.public.download import Downloader
    from broker_module.training.datasets.public.folder import (
        DOWNLOADS,
        add_part,
        missing,
        size_of,
        with_needs,
    )

    chosen = with_needs(parts)
    wanted = [download for download in catalogue.catalogue() if download.part in chosen]
    lacking = missing(folder, wanted)
    downloader = Downloader(folder / DOWNLOADS, mirror)
    for part in (part for part in PARTS if part in chosen):
        downloads = [download for download in lacking if download.part == part]
        if not downloads:
            click.echo(f"{part}: already in {folder}", err=True)
            continue
        size = size_of(downloads)
        click.echo(f"{part}: fetching {size / 1e6:.1f} MB into {folder}", err=True)
        with progress(f"{part}, bytes", size) as advance:
            downloader.fetch(downloads, advance)
        add_part(folder, downloads, downloader)
    downloader.discard(wanted)  # not sooner, as parts share files
