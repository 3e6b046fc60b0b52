import os
import platform
import subprocess

import pytest

from jobferry.model.job import Job, Resources
from jobferry.sites.arc.launcher import launcher_script


@pytest.mark.parametrize(
    ("tasks", "variables", "told"),
    [(1, {}, ["1", platform.node()]), (3, {"LSB_MCPU_HOSTS": "a 2 b 1"}, ["2", "a", "a", "b"])],
)
def test_a_job_is_told_its_hosts(tmp_path, tasks, variables, told):
    job = Job("hosts", ("sh", "-c", 'echo $JOBFERRY_NODES; cat "$JOBFERRY_HOSTFILE"'))
    (tmp_path / "launcher").write_bytes(launcher_script(1, 1, job, Resources(cpus=tasks, tasks=tasks)))
    environment = {"PATH": os.environ["PATH"]} | variables
    assert subprocess.check_output(["sh", "launcher"], cwd=tmp_path, env=environment, text=True).split() == told
