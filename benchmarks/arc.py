"""`jobferry submit` and `ngsub` to a real ARC computing element, beside arcsub. Whole processes are timed.

Run it from the checkout, as root: python -m benchmarks.arc
It needs what .ci/install-arc installs, and some minutes for arcsub.
"""

import tempfile
from pathlib import Path

from benchmarks.ngsub import NGSUB
from benchmarks.timing import JOBFERRY, measured, report, run_parts
from jobferry.sites.arc.client import Client
from jobferry.sites.arc.credentials import read_proxy
from testbed.arc import ArcBed

JOBS = (1, 200)
CLIENTS = {
    "`jobferry submit`": lambda url: [JOBFERRY, "submit"],
    "`ngsub`": lambda url: [NGSUB],
    "`arcsub`": lambda url: ["arcsub", "-C", url, "-T", "arcrest", "-Q", "arcrest"],
}


def timed(command_for):
    """Seconds and peak megabytes, by the number of jobs. Each client gets an element that has no other jobs."""
    figures = {}
    with ArcBed(info_period_s=60) as bed, tempfile.TemporaryDirectory() as folder:
        Path(folder, "clusters.toml").write_text(f'[clusters.ce]\nsystem = "arc"\nurl = "{bed.url}"\n')
        environment = bed.client_environment | {"JOBFERRY_HOME": folder}
        for count in JOBS:
            jobs = (f"(&(executable=/bin/echo)(arguments={n})(stdout=out)(jobname=job{n}))" for n in range(count))
            Path(folder, "request.xrsl").write_text("+" + "\n".join(jobs))
            figures[count] = measured(*command_for(bed.url), "request.xrsl", cwd=folder, env=environment)
            assert len(Client(bed.url, read_proxy(bed.proxy), bed.trusted).job_ids()) == sum(figures)
    return figures


def submit():
    columns, ratios = list(map(timed, CLIENTS.values())), {}
    print(f"| Jobs | {' | '.join(CLIENTS)} | Ratio |\n{'|---' * 5}|")
    for count in JOBS:
        *ours, theirs = row = [figures[count] for figures in columns]
        ratios[count] = theirs[0] / max(ours)[0]
        cells = " | ".join(f"{took_s:.2f} s, {peak_mb:.0f} MB" for took_s, peak_mb in row)
        print(f"| {count} | {cells} | {ratios[count]:.1f} |")
    report("200 jobs, arcsub over the slower of ours", ratios[200], at_least=20)


if __name__ == "__main__":
    run_parts(submit)
