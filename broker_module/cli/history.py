"""`rainbow-broker history`: upgrade a history, or have it forget an object."""

from __future__ import annotations

import click

from broker_module.cli.report import printable


@click.group()
def history() -> None:
    """Upgrade a history, or delete an object from it.

    LOCATION is the history's SQLite file or its postgresql:// URL.
    """


@history.command()
@click.argument("location")
@click.option("--public", is_flag=True, help="It was only ever fed ZTF's public alerts.")
def upgrade(location: str, public: bool) -> None:
    """Upgrade a history that release 0.1.0 wrote.

    That release did not record which ZTF points are private. With --public, all become public.
    Without it, all are kept as private: no packet has them, and `fit --private` reads them.
    The choice cannot be undone, so keep a copy. It is safe to stop and start again.
    """
    from broker_module.history import upkeep

    if upkeep.upgrade(location, public):
        kind = "public" if public else "private"
        click.echo(f"The history is upgraded, with its ZTF points as {kind}.")
    else:
        click.echo(
            "The history has today's format already, and nothing was changed. If release 0.2.0 "
            "upgraded it, all its earlier points are public: docs/history.md says how to mend that."
        )


@history.command()
@click.argument("location")
@click.argument("object_id", metavar="ID")
def forget(location: str, object_id: str) -> None:
    """Delete one object, with all its points.

    ID is such as ZTF25abcdefg or lsst:313761043604045880. Workers may keep running. The object's
    next alert starts it afresh, with the points that it carries.
    """
    from broker_module.history import upkeep

    click.echo(f"Forgot {printable(upkeep.forget(location, object_id))}.")
