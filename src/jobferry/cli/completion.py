"""Completing ids, clusters and policies in the user's shell. It reads only this machine's files."""

import contextlib
from collections.abc import Callable, Iterable

import click
from click.shell_completion import CompletionItem, get_completion_class

from jobferry.cli.client import open_workspace
from jobferry.cli.output import printable
from jobferry.model.errors import JobferryError

_MOST_JOBS = 100
Completer = Callable[[click.Context, click.Parameter, str], list[CompletionItem]]


def _completer(choices: Callable[[str], Iterable[tuple[str, str]]]) -> Completer:
    """`choices` gives pairs of a word and a hint. A fault in a file must not spill into the prompt."""

    def complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
        with contextlib.suppress(JobferryError):
            found = [(word, hint) for word, hint in choices(typed) if word.startswith(typed)]
            return [CompletionItem(word, help=printable(hint) or None) for word, hint in found]
        return []

    return complete


@_completer
def complete_ids(typed: str) -> Iterable[tuple[str, str]]:
    from itertools import islice

    submissions = [selection.submission for selection in open_workspace().everything()]
    whole, dot, _ = typed.partition(".")
    if not dot:
        return ((str(submission.id), submission.name) for submission in submissions)
    count = next((submission.jobs for submission in submissions if str(submission.id) == whole), 0)
    ids = (f"{whole}.{number}" for number in range(1, count + 1))
    return islice(((each, "") for each in ids if each.startswith(typed)), _MOST_JOBS)


@_completer
def complete_clusters(typed: str) -> Iterable[tuple[str, str]]:
    systems = {name: settings.system for name, settings in open_workspace().configured.items()}
    return ({"local": "this machine"} | systems).items()


@_completer
def complete_policies(typed: str) -> Iterable[tuple[str, str]]:
    from jobferry.broker.policies import POLICIES

    return ((name, "") for name in POLICIES)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that teaches a shell to complete commands, ids and clusters."""
    writer = get_completion_class(shell)
    assert writer is not None
    click.echo(writer(context.find_root().command, {}, "jobferry", "_JOBFERRY_COMPLETE").source())
