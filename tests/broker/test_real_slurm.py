"""The forecast on the picture of a real Slurm cluster."""

import msgspec

from jobferry.model.cluster import Cluster
from testbed.daemons import until


def test_the_picture_has_the_order_the_ids_and_the_estimates_of_waiting_jobs(user, bed):
    user.add(bed, "south")
    south = bed.clusters["south"]
    south.occupy()
    late, early = (
        south.run("sbatch", "--parsable", nice, "-c", 2, "-t", 10, "-o", "/dev/null", "--wrap", "true").strip()
        for nice in ("--nice=100", "--nice=0")
    )

    def waiting():
        [cluster] = msgspec.convert(user.json("clusters"), list[Cluster])
        jobs = [job for job in cluster.jobs if not job.running]
        return jobs[0].starts_in_s and jobs

    jobs = until(waiting, "Slurm to plan a start")
    assert [job.batch_id for job in jobs] == [early, late]
    assert 25 * 60 < jobs[0].starts_in_s <= 31 * 60
    [planned] = user.json("plan", "--time", 5, "--", "true")
    assert "from the job list" in planned["reason"]
