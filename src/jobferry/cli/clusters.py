"""clusters, with add, remove, login and test."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from jobferry.cli.client import open_client, open_workspace
from jobferry.cli.completion import complete_clusters
from jobferry.cli.formats import format_options, writer
from jobferry.cli.output import SECONDS, print_table, say, tell

if TYPE_CHECKING:
    from jobferry.model.cluster import Cluster, Queue


def _queue_row(cluster: "Cluster", queue: "Queue") -> list[object]:
    from jobferry.model.units import format_duration, format_megabytes

    names = set(queue.nodes or ())
    nodes = [node for node in cluster.nodes if node.name in names]
    gpus = [gpus for node in nodes for gpus in node.gpus]
    memory_mb = max((node.memory_mb or 0 for node in nodes), default=queue.limits.max_memory_per_node_mb)
    return [
        f"{cluster.name}/{queue.name}",
        queue.closed or ("not authorised" if queue.authorised is False else "active"),
        f"{'?' if queue.free_cpus is None else queue.free_cpus}/{queue.cpus or '?'}",
        f"{sum(g.free for g in gpus)}/{sum(g.count for g in gpus)}" if gpus else None,
        queue.running,
        queue.queued if queue.max_queued is None else f"{queue.queued}/{queue.max_queued}",
        queue.limits.max_walltime_s and format_duration(queue.limits.max_walltime_s),
        format_megabytes(memory_mb) if memory_mb else None,
    ]


def _print_queues(listed: "Sequence[Cluster]") -> None:
    header = ["QUEUE", "STATE", "FREE CPUS", "FREE GPUS", "RUNNING", "QUEUED", "MAX TIME", "NODE MEMORY"]
    print_table(header, [_queue_row(cluster, queue) for cluster in listed for queue in cluster.queues])
    for cluster in listed:
        if cluster.error:
            say(f"{cluster.name} cannot be asked: {cluster.error}")


@click.group(invoke_without_command=True)
@click.option("--giis", multiple=True, metavar="URL", help="List the clusters that this index knows. Repeatable.")
@format_options
@click.pass_context
def clusters(context: click.Context, giis: tuple[str, ...], data_format: str | None) -> None:
    """List clusters and their queues; add, remove, log in to or test one."""
    if context.invoked_subcommand:
        return
    listed = open_client().clusters(giis)
    if data_format:
        writer(data_format).print_value(listed)
    else:
        _print_queues(listed)


@clusters.command()
@click.argument("name")
@click.option("--ssh", metavar="DESTINATION", help="The ssh alias or user@host.  [default: NAME]")
@click.option("--here", is_flag=True, help="The batch commands are on this machine: use no ssh.")
@click.option("-F", "--ssh-config", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="For ssh -F.")
@click.option("--ssh-option", multiple=True, metavar="NAME=VALUE", help="For ssh -o. Repeatable.")
@click.option("--url", help="The address of an ARC computing element, in place of ssh.")
@click.option("--grid-name", help="The name under which an index lists it.")
@click.option("--account", help="The account to charge.")
@click.option("--qos", help="The QOS to ask for.")
@click.option("--queue", "queues", multiple=True, help="Use only this queue. Repeatable.")
@click.option("--workdir", help="Where jobs run.  [default: $SCRATCH/jobferry, or ~/jobferry-work]")
@click.option("--bin-path", help="The folder of the batch commands.")
@click.option("--system", help="The batch system, if there are several.")
@click.option(
    "--shared-files/--no-shared-files",
    default=None,
    help="Whether HTCondor's machines see the work folder.  [default: detected]",
)
@click.option("--setup", help="Shell commands to run before each job.")
@click.option("--poll-interval", metavar="DURATION", help="The least time between queries of the scheduler.")
@format_options
def add(
    name: str, here: bool, ssh_config: Path | None, ssh_option: tuple[str, ...], data_format: str | None, **flags: Any
) -> None:
    """Find a cluster's batch system and queues, and write it to clusters.toml."""
    from jobferry.dispatch.clusters import add_cluster
    from jobferry.folders import clusters_file

    if here and flags["ssh"]:
        raise click.UsageError("--here and --ssh contradict each other")
    if not (here or flags["url"] or "local" in (name, flags["system"])):
        flags["ssh"] = flags["ssh"] or name
    options = [*(["-F", str(ssh_config.absolute())] if ssh_config else []), *(f"-o{option}" for option in ssh_option)]
    given = {"ssh": flags.pop("ssh"), "ssh_options": options, **flags, "queues": list(flags["queues"])}
    name = name.rpartition("@")[2]
    given = {key: value for key, value in given.items() if value or value is False}
    cluster = add_cluster(open_workspace(), name, given, may_prompt=sys.stdin.isatty())
    if data_format:
        writer(data_format).print_value(cluster)
    else:
        _print_queues([cluster])
    tell(f"Added {name} ({cluster.middleware[0]}) to {clusters_file()}. Try it with: jobferry clusters test {name}")


@clusters.command()
@click.argument("name", shell_complete=complete_clusters)
@click.option("--force", is_flag=True, help="Even with unfinished jobs, which can be followed again once it is back.")
def remove(name: str, force: bool) -> None:
    """Take a cluster out of clusters.toml. Nothing on the cluster is touched."""
    from jobferry.dispatch.clusters import remove_cluster

    remove_cluster(open_workspace(), name, force)
    tell(f"Removed {name}.")


@clusters.command()
@click.argument("names", nargs=-1, shell_complete=complete_clusters)
def login(names: tuple[str, ...]) -> None:
    """Log in once, with a password or one-time code; later commands share the connection."""
    workspace = open_workspace()
    with_shells = [name for name, settings in workspace.configured.items() if not settings.url]
    for site in [workspace.named_site(name) for name in names or with_shells]:
        if site.ssh:
            site.ssh.login(may_prompt=sys.stdin.isatty())
        tell(f"Logged in to {site.name}." if site.ssh else f"{site.name} is on this machine, and needs no login.")


@clusters.command()
@click.argument("names", nargs=-1, shell_complete=complete_clusters)
@click.option("--timeout", type=SECONDS, default="5m", show_default=True, help="How long to wait for the job.")
@format_options
def test(names: tuple[str, ...], timeout: int, data_format: str | None) -> None:
    """Run a small real job on each cluster, and say what to fix."""
    from jobferry.dispatch.clusters import try_cluster

    workspace, findings = open_workspace(), []
    for name in names:
        workspace.require_known(name)
    for name in names or workspace.configured or ["local"]:
        for finding in try_cluster(workspace, name, timeout):
            findings.append(finding)
            if not data_format:
                say(f"{'ok    ' if finding.passed else 'FAILED'}  {name} {finding.check}: {finding.detail}")
                if finding.advice:
                    say(f"        To fix it, {finding.advice}.")
    if data_format:
        writer(data_format).print_value(findings)
    sys.exit(not all(finding.passed for finding in findings))
