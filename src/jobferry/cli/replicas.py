"""replicas, with add and remove."""

import click

from jobferry.cli.output import Checked, json_option, open_workspace, print_json, print_table, tell


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def replicas(context: click.Context, as_json: bool) -> None:
    """List the replica catalogue; add to it, or remove from it."""
    if context.invoked_subcommand:
        return
    from jobferry.journal.files import load_catalogue
    from jobferry.model.units import format_bytes

    entries = list(load_catalogue(open_workspace().journal).values())
    if as_json:
        print_json(entries)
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
    from jobferry.dispatch.catalogue import add_replicas

    entry = add_replicas(open_workspace(), name, places, size and size * 2**20)
    tell(f"rc:{name} is at {', '.join(map(str, entry.replicas))}.")


@replicas.command()
@click.argument("name")
@click.argument("places", nargs=-1, metavar="[PLACE]...")
def remove(name: str, places: tuple[str, ...]) -> None:
    """Forget an entry, or some of its replicas. The data stays."""
    from jobferry.dispatch.catalogue import remove_replicas

    remove_replicas(open_workspace(), name, places)
