"""Job files that are submitted together go together."""

import shutil


def test_job_files_for_several_clusters_with_new_inputs_take_four_round_trips_to_each(user, bed):
    clusters, files = ("north", "south"), []
    for name in clusters:
        user.add(bed, name, queues=["main"])
    user("clusters")
    for number, name in enumerate(clusters * 3):
        user.write(f"input{number}", str(number))
        files.append(user.write(f"{number}.toml", f'command = "true"\ncluster = "{name}"\ninputs = ["input{number}"]'))
    calls = user.folder / "calls"
    count = (
        f'for word; do case $word in north|south) echo $word >>{calls};; esac; done; exec {shutil.which("ssh")} "$@"'
    )
    user.environment["PATH"] = user.stand_in("ssh", count) + ":/usr/bin:/bin"
    assert user.json("submit", *files)["sent_bytes"] == {"north": 3, "south": 3}
    assert all(0 < calls.read_text().count(name) <= 4 for name in clusters)


def test_a_queue_that_refuses_them_is_asked_once_and_they_go_elsewhere(user, bed):
    asked = user.folder / "asked"
    refusal = f"echo >>{asked}; echo 'sbatch: error: Invalid account or account/partition combination' >&2; exit 1"
    user.add(bed, "north", queues=["main"], bin_path=user.stand_in("sbatch", refusal))
    user.add(bed, "south", queues=["main"])
    user("submit", *(user.write(f"{number}.toml", 'command = "true"') for number in range(6)))
    assert [job["cluster"] for job in user.json("status", 1)] == ["south"] * 6
    assert len(asked.read_text()) == 1
