"""dashboard."""

import click


@click.command(hidden=True)
def dashboard() -> None:
    raise click.UsageError("not built yet")
