"""200 jobs to a real ARC computing element, beside arcsub. Whole processes are timed.

Run it from the checkout, as root: python -m benchmarks.arc
It needs what .ci/install-arc installs, and some minutes for arcsub.
"""

import tempfile
from pathlib import Path

from benchmarks.timing import JOBFERRY, report, run_parts, seconds
from jobferry.sites.arc.client import Client
from jobferry.sites.arc.credentials import read_proxy
from testbed.arc import ArcBed

JOBS = 200


def timed(command_for):
    """Each client gets an element of its own, which has no other jobs to work on."""
    with ArcBed(info_period_s=60) as bed, tempfile.TemporaryDirectory() as folder:
        jobs = (f"(&(executable=/bin/echo)(arguments={n})(stdout=out)(jobname=job{n}))" for n in range(JOBS))
        Path(folder, "request.xrsl").write_text("+" + "\n".join(jobs))
        Path(folder, "clusters.toml").write_text(f'[clusters.ce]\nsystem = "arc"\nurl = "{bed.url}"\n')
        environment = bed.client_environment | {"JOBFERRY_HOME": folder}
        took_s = seconds(*command_for(bed.url), "request.xrsl", cwd=folder, env=environment)
        assert len(Client(bed.url, read_proxy(bed.proxy), bed.trusted).job_ids()) == JOBS
        return took_s


def submit():
    ours_s = timed(lambda url: [JOBFERRY, "submit"])
    theirs_s = timed(lambda url: ["arcsub", "-C", url, "-T", "arcrest", "-Q", "arcrest"])
    report(f"{JOBS} jobs: arcsub's {theirs_s:.1f} s over jobferry's {ours_s:.2f} s", theirs_s / ours_s, at_least=20)


if __name__ == "__main__":
    run_parts(submit)
