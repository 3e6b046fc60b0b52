"""simulate."""

import click


@click.command(hidden=True)
def simulate() -> None:
    raise click.UsageError("not built yet")
