"""The arguments that run, submit, plan and check share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from jobferry.batch.table import NAMES, one_of
from jobferry.cli.completion import complete_clusters, complete_policies
from jobferry.cli.formats import format_options

if TYPE_CHECKING:
    from jobferry.api.work import Work

_FLAGS = {
    "--name": ("TEXT", "The job's name."),
    "--cpus": ("N", "CPUs for the whole job."),
    "--memory": ("SIZE", "Memory for the whole job, such as 4G."),
    "--gpus": ("[TYPE:]N", "GPUs for the whole job."),
    "--time": ("DURATION", "Time limit, such as 20m, 1.5h or 1:30:00."),
    "--nodes": ("N", "Machines to divide the job among."),
    "--tasks": ("N", "MPI ranks to divide the job among."),
    "--input": ("SOURCE", "A file, folder, URL or rc:NAME[/PATH]."),
    "--exclude": ("PATTERN", "Leave these out of input folders."),
    "--output": ("NAME", "A file, folder or pattern to bring back. Default: all that the job made."),
    "--keep": ("PATH=NAME", "Leave an output on the cluster, as the catalogue entry rc:NAME."),
    "--checkpoint": ("DIR", "A folder that outlives attempts, so that a job can go on after a timeout."),
    "--each": ("NAME=VALUES", "A job for each of a,b,c or 1..100 or '*.dat'; {NAME} stands for the value."),
    "--table": ("FILE", "A job for each row of a CSV or TSV file; {COLUMN} stands for the value."),
    "--stdin": ("FILE", "An input that the job reads as standard input."),
    "--chdir": ("[CLUSTER:]DIR", "Run in an existing folder; nothing is staged, cleaned or rerun."),
    "--env": ("NAME[=VALUE]", "Set a variable, or pass on your own."),
    "--needs": ("NAME[>=VERSION]", "A named environment from clusters.toml."),
    "--retries": ("N", "Times to run a failing command again."),
    "--cluster": ("NAME", "Use only this cluster."),
    "--queue": ("NAME", "Use only this queue."),
    "--system": ("NAME", f"Read a script as one for {one_of(NAMES)}."),
    "--directive": ("OPTION", "An extra option for the batch system."),
    "--policy": ("NAME", "soonest (default), ngsub, ngsub-literal, shortest-queue or random."),
    "--giis": ("URL", "Find the clusters through this index; the first that answers is used."),
    "--subject": ("DN", "Your certificate's subject, for directories. By default your proxy's."),
    "--vo": ("NAME", "Your virtual organisation, for directories."),
    "--seed": ("N", "Make the placement repeatable."),
}
_REPEATABLE = {
    "--input": "inputs",
    "--output": "outputs",
    "--directive": "directives",
    **{f"--{key}": key for key in ("giis", "exclude", "keep", "each", "env", "needs", "cluster", "queue")},
}
_COMPLETERS = {
    "--cluster": complete_clusters,
    "--policy": complete_policies,
    **dict.fromkeys(("--input", "--table", "--stdin"), click.Path().shell_complete),
}


class JobCommand(click.Command):
    """Takes job files, and a command after `--`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        try:
            rest = super().parse_args(ctx, args[:split])
        except click.NoSuchOption as error:
            if split == len(args) and not error.possibilities:
                raise click.UsageError(f"{error.message} To run a command, put -- before it.", ctx) from None
            raise
        ctx.params["command"] = tuple(args[split + 1 :])
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


def job_command(function: Callable[..., None]) -> click.Command:
    function = format_options(function)
    help_text = "Go on with a sweep even if its first jobs all fail."
    function = click.option("--keep-going", is_flag=True, default=None, help=help_text)(function)
    help_text = "Use any queue, whichever the file names."
    function = click.option("--any-queue", is_flag=True, default=None, help=help_text)(function)
    for flag, (metavar, text) in reversed(_FLAGS.items()):
        key = _REPEATABLE.get(flag)
        help_text = f"{text} Repeatable." if key else text
        option = click.option(
            flag,
            key or flag[2:],
            metavar=metavar,
            multiple=bool(key),
            help=help_text,
            shell_complete=_COMPLETERS.get(flag),
        )
        function = option(function)
    function = click.argument("files", nargs=-1, type=click.Path(path_type=Path, readable=False))(function)
    return click.command(cls=JobCommand)(function)


def read_work(arguments: dict[str, Any]) -> "Work":
    from jobferry.api.work import Work
    from jobferry.describe.read import describe

    return Work(describe(arguments.pop("files"), arguments))
