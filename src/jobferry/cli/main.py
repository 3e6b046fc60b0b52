"""The `jobferry` command."""

import sys
from typing import Any

import click

from jobferry.cli import clusters, completion, dashboard, following, replicas, results, sending, simulate
from jobferry.cli.examples import epilog
from jobferry.cli.output import tell
from jobferry.cli.process import collect_rarely, hide_env_values, use_utf8
from jobferry.model.errors import JobferryError

INTERRUPTED_STATUS = 130


class _Jobferry(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def _explaining_journal_faults(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Exception:
            from jobferry.folders import state_folder
            from jobferry.journal.database import explaining_faults, journal_path

            with explaining_faults(journal_path(state_folder())):
                raise

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return self._explaining_journal_faults(ctx)
        except JobferryError as error:
            tell(f"jobferry: {error}")
            sys.exit(error.exit_status)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED_STATUS)
        except BrokenPipeError:
            raise
        except OSError as error:
            tell(f"jobferry: {error}")
            sys.exit(1)


@click.group(
    cls=_Jobferry,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    commands=[
        sending.run,
        sending.submit,
        sending.plan,
        sending.check,
        following.status,
        following.wait,
        following.logs,
        results.fetch,
        following.cancel,
        following.retry,
        results.clean,
        clusters.clusters,
        replicas.replicas,
        simulate.simulate,
        dashboard.dashboard,
        completion.completion,
    ],
)
@click.version_option(package_name="jobferry")
def main() -> None:
    """Describe a job once; it runs where it finishes soonest.

    \b
    jobferry run -- python -c 'print(6 * 7)'    runs on this machine
    jobferry clusters add ALIAS                 adds a cluster that ssh reaches
    """
    collect_rarely()
    use_utf8()
    hide_env_values()


def _show_remote_commands(context: click.Context, option: click.Parameter, wanted: bool) -> None:
    if wanted:
        import logging

        class ToTerminal(logging.Handler):
            def emit(self, record: logging.LogRecord) -> None:
                tell(record.getMessage())

        # The second names each HTTPS request, without its headers.
        for name in ("jobferry.remote", "urllib3.connectionpool"):
            logger = logging.getLogger(name)
            logger.handlers = [ToTerminal()]
            logger.setLevel(logging.DEBUG)


def _complete_the_help(command: click.Command, path: str = "") -> None:
    """Gives it and the commands below it their examples, and -v."""
    command.epilog = command.epilog or epilog(path)
    help_text = "Show each command that is sent to a cluster."
    click.option("-v", "--verbose", is_flag=True, expose_value=False, callback=_show_remote_commands, help=help_text)(
        command
    )
    for name, below in command.commands.items() if isinstance(command, click.Group) else ():
        _complete_the_help(below, f"{path} {name}".strip())


_complete_the_help(main)
