"""How jobs get at their files. With no flavour, they run on the machines in the access point's FILESYSTEM_DOMAIN."""

from jobferry.batch.base import Command

FILE_TRANSFER = "file-transfer"
SHARED_FILES = "shared-files"  # On every machine, on the user's word.

DOMAINS_COMMAND: Command = ["sh", "-c", "condor_config_val FILESYSTEM_DOMAIN && condor_status -af FileSystemDomain"]


def flavour_in(domains: str) -> str | None:
    """A pool with no machine just now gets file transfer, which works on any that may join."""
    own, *machines = domains.lower().split() or [""]
    return None if own in machines else FILE_TRANSFER
