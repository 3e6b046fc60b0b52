"""The forecast on the picture of a real Slurm cluster."""

import msgspec

from jobferry.model.cluster import Cluster


def test_the_picture_has_the_order_and_the_ids_of_waiting_jobs(user, bed):
    user.add(bed, "south")
    south = bed.clusters["south"]
    south.occupy()
    late, early = (
        south.run("sbatch", "--parsable", nice, "-c", 2, "-t", 10, "-o", "/dev/null", "--wrap", "true").strip()
        for nice in ("--nice=100", "--nice=0")
    )
    [cluster] = msgspec.convert(user.json("clusters"), list[Cluster])
    assert [job.batch_id for job in cluster.jobs if not job.running] == [early, late]
    [planned] = user.json("plan", "--time", 5, "--", "true")
    assert "from the job list" in planned["reason"]
    assert 35 * 60 < planned["expected_wait_s"] <= 37 * 60
