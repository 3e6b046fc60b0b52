"""Discovery of 200 GRISes, 20 of them silent, behind two levels of indexes. Every other server is a real slapd.

Run it from the checkout: python -m benchmarks.discovery [DEADLINE_S]
It exits with 1 if a run takes longer than the deadline and a second, or misreads a cluster.
"""

import contextlib
import json
import re
import subprocess
import sys

from testbed.grid import Giis, Gris, Silent
from tests.grid.samples import ARC

LIVE, SILENT, INDEXES, RUNS = 180, 20, 4, 3
DEADLINE_S = 5
SLACK_S = 1
# A process of its own, so that the imports are timed and the indexes' back ends take none of its interpreter.
CLIENT = """
import json, sys, time
began = time.monotonic()
from jobferry.grid.discovery import discover
from jobferry.grid.identity import Identity
clusters = discover([sys.argv[1]], Identity("/O=Grid/CN=User", "testvo"), float(sys.argv[2]), sys.exit)
read = sum(len(cluster.queues) == 2 and cluster.arc_url is not None for cluster in clusters)
print(json.dumps([time.monotonic() - began, time.process_time(), read, sum(bool(each.error) for each in clusters)]))
"""


def arc_records():
    """A recorded ARC site in the NorduGrid and GLUE 2 schemas, with no expiry, parents first."""
    text = "\n\n".join((ARC / f"{schema}.provider.ldif").read_text().strip() for schema in ("nordugrid", "glue2"))
    records = re.split(r"\n\n+", re.sub(r"(Mds-valid|GLUE2EntityValidity).*\n", "", text))
    return "\n\n".join(sorted(records, key=lambda record: record.partition("\n")[0].count(","))) + "\n"


def timed(index, deadline_s):
    return json.loads(subprocess.check_output([sys.executable, "-c", CLIENT, index.url, str(deadline_s)]))


def main():
    deadline_s = float(sys.argv[1]) if sys.argv[1:] else DEADLINE_S
    records, missed = arc_records(), False
    with contextlib.ExitStack() as servers:
        start = servers.enter_context
        names = [f"ce{number}.example.org" for number in range(LIVE)]
        live = [start(Gris(records.replace("localhost", name))).registration(name) for name in names]
        silent = [start(Silent()).registration(f"silent{number}.example.org") for number in range(SILENT)]
        print("| GRISes | Time | CPU time |\n|---|---|---|")
        for urls in (live, live + silent):
            top = start(Giis(start(Giis(urls[first::INDEXES])).url for first in range(INDEXES)))
            walls_s, cpus_s, read, failed = zip(*(timed(top, deadline_s) for _ in range(RUNS)), strict=True)
            ranges = " | ".join(f"{min(times):.1f} to {max(times):.1f} s" for times in (walls_s, cpus_s))
            print(f"| {len(urls)}, {len(urls) - LIVE} of them silent | {ranges} |", flush=True)
            missed |= max(walls_s) > deadline_s + SLACK_S or {*read} != {LIVE} or {*failed} != {len(urls) - LIVE}
    print(f"{'MISSED' if missed else 'Met'}: every cluster right, within {deadline_s + SLACK_S:g} s")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
