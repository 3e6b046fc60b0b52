"""A site's own programs."""

import re
from pathlib import Path

from jobferry.batch.answers import outputs
from jobferry.model.errors import ClusterError, InputError
from jobferry.provider.ldif import Entry
from jobferry.reading import ldif
from jobferry.sites.shell import Shell


def run_script(path: Path, timeout_s: int) -> str:
    """A bare name is a file here if there is one, and otherwise a command."""
    return outputs(Shell(timeout_s=timeout_s), [[str(path.absolute() if path.exists() else path)]])[0]


def host_information(path: Path, timeout_s: int) -> list[Entry]:
    try:
        text = run_script(path, timeout_s)
        if re.search("[\0\ud800-\udfff]", text):
            raise ClusterError(f"the output of {path} is not UTF-8 text")
        records = ldif.read(text, f"the output of {path}")
    except InputError as error:
        raise ClusterError(str(error)) from None
    for dn, *lines in records:
        if "=" not in dn.value or not lines:
            raise ClusterError(f"{dn.origin}: not a whole LDIF record")
    return [Entry(dn.value, [(line.name, line.value) for line in lines]) for dn, *lines in records]
