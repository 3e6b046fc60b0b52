"""A job does not give up its place for a queue that may refuse it."""


def test_only_a_job_whose_directives_were_all_matched_moves(user, bed):
    north, south = bed.clusters["north"], bed.clusters["south"]
    user.add(bed, "north", queues=["main"])
    user.add(bed, "south")
    north.occupy(waiting=3)
    south.occupy()
    user("submit", user.write("odd.sh", "#!/bin/sh\n#SBATCH -t 5 --comment=odd\n"))
    user("submit", user.write("plain.sh", "#!/bin/sh\n#SBATCH -t 5 -c 1\n"))
    assert [job["cluster"] for job in user.json("status", "--all")] == ["south", "south"]
    north.run("scancel", "--name", "wrap")
    user("wait", 2)
    user("wait", 1, "--timeout", 0, status=1)
    assert [(job["cluster"], job["moves"]) for job in user.json("status", "--all")] == [("south", 0), ("north", 1)]
