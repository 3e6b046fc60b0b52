"""replicas, with add and remove."""

import click

from jobferry.cli.client import open_client
from jobferry.cli.formats import format_options, writer
from jobferry.cli.output import Checked, print_table, tell


@click.group(invoke_without_command=True)
@format_options
@click.pass_context
def replicas(context: click.Context, data_format: str | None) -> None:
    """List the replica catalogue; add to it, or remove from it."""
    if context.invoked_subcommand:
        return
    from jobferry.model.units import format_bytes

    entries = open_client().replicas()
    if data_format:
        writer(data_format).print_value(entries)
    else:
        print_table(
            ["NAME", "SIZE", "REPLICAS"],
            [(e.name, e.size_bytes and format_bytes(e.size_bytes), " ".join(map(str, e.replicas))) for e in entries],
        )


@replicas.command()
@click.argument("name")
@click.argument("places", nargs=-1, required=True, metavar="PLACE...")
@click.option("--size", type=Checked("megabytes", "size"), help="Such as 150G. By default it is measured.")
def add(name: str, places: tuple[str, ...], size: int | None) -> None:
    """Say where the data NAME lies: CLUSTER:PATH or a URL. Jobs then take it as rc:NAME."""
    entry = open_client().add_replicas(name, *places, size_bytes=size and size * 2**20)
    tell(f"rc:{name} is at {', '.join(map(str, entry.replicas))}.")


@replicas.command()
@click.argument("name")
@click.argument("places", nargs=-1, metavar="[PLACE]...")
def remove(name: str, places: tuple[str, ...]) -> None:
    """Forget an entry, or some of its replicas. The data stays."""
    open_client().remove_replicas(name, *places)
