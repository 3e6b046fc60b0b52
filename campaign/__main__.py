"""python -m campaign: prints its figures as JSON, and exits with 1 if a guarantee was broken."""

import argparse
import json
import os
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from campaign.episodes import EPISODES
from campaign.running import JOBS_PER_FAULT, Campaign
from testbed.private import PRIVATE_MOUNTS

_INSIDE = "CAMPAIGN_HAS_ITS_OWN_MOUNTS"
_VIOLATIONS_SHOWN = 50


def main() -> bool:
    parser = argparse.ArgumentParser("python -m campaign", description=__doc__)
    size = f"at least this many faults, and {JOBS_PER_FAULT} times as many jobs; 0 plays each episode once"
    parser.add_argument("--size", type=int, default=0, help=size)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--stages", type=int, default=6, help="pairs of clusters that work side by side")
    parser.add_argument("--only", action="append", choices=EPISODES, help="play just this episode; repeatable")
    options = parser.parse_args()
    if _INSIDE not in os.environ:
        os.execvpe("unshare", [*PRIVATE_MOUNTS, *sys.orig_argv], os.environ | {_INSIDE: "1"})

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    episodes, records, began = options.only or list(EPISODES), Path(tempfile.mkdtemp(prefix="campaign")), time.time()
    campaign = Campaign(options.size, options.seed, episodes, records)
    campaign.run(max(1, options.stages if options.size else min(options.stages, len(episodes))))
    report = {
        "seconds": round(time.time() - began),
        "figures": dict(sorted(campaign.figures.items())),
        "faults": dict(sorted(campaign.faults.items())) | {"all": campaign.faults.total()},
        "distinct steps": Counter(kind for kind, _ in campaign.steps),
        "violations": len(campaign.violations),
        "first violations": campaign.violations[:_VIOLATIONS_SHOWN],
    }
    print(json.dumps(report, indent=2))
    if campaign.violations:
        print(f"The ledgers, journals and work folders of the failed rounds are in {records}", file=sys.stderr)
    else:
        records.rmdir()
    return bool(campaign.violations)


sys.exit(main())
