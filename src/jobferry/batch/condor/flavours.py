"""How jobs get at their files. With no flavour, they run on the machines in the access point's FILESYSTEM_DOMAIN."""

FILE_TRANSFER = "file-transfer"
SHARED_FILES = "shared-files"  # On every machine, on the user's word.


def flavour_of(shared_files: bool | None, machines_in_domain: bool) -> str | None:
    """A pool with no machine just now gets file transfer, which works on any that may join."""
    if shared_files is None:
        return None if machines_in_domain else FILE_TRANSFER
    return SHARED_FILES if shared_files else FILE_TRANSFER
