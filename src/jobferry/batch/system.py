"""What is known of a batch system before any of its modules is loaded. `--help` reads it, so it imports little."""

from typing import NamedTuple


class System(NamedTuple):
    title: str
    commands: tuple[str, ...]  # It is there if all of them are. The first submits.
    configured_by: tuple[str, ...] = ()  # Variables that lead those commands to their configuration.
    aliases: tuple[str, ...] = ()  # Its other names in directories and after -lrms, in lower case.
    directive: str | None = None  # What starts one in a script.
    job_variables: tuple[str, ...] = ()  # Patterns of those that describe one batch job, and must not reach another.
    hosts_variable: str | None = None  # Set in each of its jobs, and read by its control's ALLOCATION.
    imitations: str | None = None  # A line that is in its own copies of other systems' commands, as grep's pattern.
    transfers_files: bool = False  # It can serve machines that do not see the work folder.
