"""Numbers in HTCondor's configuration, which may be any ClassAd expression."""

import re

from jobferry.batch.base import Access, Shell
from jobferry.model.errors import ClusterError

_COUNT = r"[0-9]{1,18}"
_STOCK = re.compile(rf"{_COUNT}|MIN\(\{{{_COUNT}, *{_COUNT}\}}\)", re.IGNORECASE)


def count_in(name: str, setting: str, shell: Shell, access: Access) -> int | None:
    """None if it is not set. What is no count is unknown to a user, and raises ClusterError for the whole site."""
    if not setting:
        return None
    # The stock MAX_JOBS_RUNNING is MIN({memory, 10000}), which is not worth another round trip.
    if _STOCK.fullmatch(setting):
        return min(map(int, re.findall(_COUNT, setting)))
    [result] = shell.run_all([["condor_config_val", "-macro", f"$INT({name})"]])
    if result.status == 0 and re.fullmatch(_COUNT, result.stdout.strip()):
        return int(result.stdout)
    if access.whole_site:
        raise ClusterError(f"condor_config_val {name}: {setting[:200]!r} does not come to a count: {result.complaint}")
    return None
