"""The values of --env appear in no log, listing or process list of a cluster."""

from tests.trust.watching import SECRET, holding, process_list, told_of


def test_a_variable_reaches_the_job_and_nothing_else(anywhere, tmp_path):
    user = anywhere
    user.environment["KEY"] = SECRET
    with process_list() as seen:
        script = "printenv KEY > key; sleep 1; exit 3"
        run = user("-v", "run", "--env", "KEY", "--", "sh", "-c", script, status=3)
    assert user.results()["key"] == f"{SECRET}\n"
    assert holding(script, seen)
    told = [run.stderr, *told_of(user, "status 1", "status --json 1")]
    logs = [path.read_text() for path in tmp_path.rglob("logs/*") if path.is_file()]
    assert holding(SECRET, [*seen, *told, *logs]) == []


def test_slurm_is_not_told(user, bed):
    user.add(bed, "north", queues=["main"])
    user.write("job.toml", f'command = "sleep 60"\n[env]\nKEY = "{SECRET}"')
    user("submit", "job.toml")
    north = bed.clusters["north"]
    [job] = north.run("squeue", "-h", "-o", "%i").split()
    shown = [north.run("scontrol", "-dd", "show", "job", job), north.run("scontrol", "write", "batch_script", job, "-")]
    assert "runner.sh" in shown[0]
    assert holding(SECRET, [*shown, *(path.read_text() for path in north.folder.glob("*.log"))]) == []


def test_htcondor_is_not_told(user, join):
    pool = join("condor-here")
    user.environment["KEY"] = SECRET
    user("submit", "--env", "KEY", "--", "sleep", "60")
    shown = pool.run("condor_q", "-allusers", "-long")
    assert "JobferryToken" in shown
    assert SECRET not in shown
