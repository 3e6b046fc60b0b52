"""The forecast on the picture of a real Slurm cluster."""

import msgspec

from jobferry.model.cluster import Cluster
from testbed.daemons import until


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


def test_a_backlog_for_gpus_holds_up_only_gpu_jobs(user, bed):
    user.add(bed, "north", queues=["main"])
    north = bed.clusters["north"]
    for asked in ("--gres=gpu:1", "--gpus=a100:1"):
        north.run("sbatch", asked, "--array=1-11", "-t", 30, "-o", "/dev/null", "--wrap", "sleep 1800")
    until(lambda: len(north.run("squeue", "-h", "-t", "R").splitlines()) == 2, "two starts")
    [with_gpu], [without] = (user.json("plan", *flags, "--time", 30, "--", "true") for flags in (["--gpus", 1], []))
    assert (round(with_gpu["expected_wait_s"] / 600), without["expected_wait_s"]) == (22, 0)
