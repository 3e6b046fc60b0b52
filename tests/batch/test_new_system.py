"""A new batch system is one subpackage and its name in the table. This adds one to a copy of the source."""

import shutil
from pathlib import Path

import pytest

import jobferry

GLSUB = """
    for task in $(seq "$2"); do
        echo "$$ $task $1" >"$GL_ROOT/$$.$task"
        (env -i PATH=/usr/bin:/bin GL_JOB_ID=$$ GL_TASK_ID=$task sh "$3"; rm "$GL_ROOT/$$.$task") >/dev/null 2>&1 &
    done
    echo "Your job $$ has been submitted"
"""
GLSTAT = 'cd "${GL_ROOT:?}" && if [ "$1" = hosts ]; then echo node1 8; else cat ./* 2>/dev/null || true; fi'
GLUE_CE = ("-lrms", "opengridlet", "-cluster-batch-system-bin-path")


@pytest.fixture
def commands(user, tmp_path):
    source = shutil.copytree(Path(jobferry.__file__).parent, tmp_path / "source" / "jobferry")
    shutil.copytree(Path(__file__).with_name("gridlet"), source / "batch" / "gridlet")
    table = source / "batch" / "table.py"
    table.write_text(table.read_text().replace("\nNAMES = (", '\nNAMES = ("gridlet", '))
    (root := tmp_path / "root").mkdir()
    user.environment |= {"PYTHONPATH": str(source.parent), "GL_ROOT": str(root), "GL_TASK_ID": "99"}
    user.stand_in("glsub", GLSUB)
    return user.stand_in("glstat", GLSTAT)


def test_it_is_found_surveyed_used_and_published(user, commands):
    published = user(*GLUE_CE, commands, program="glue-ce").stdout
    assert "GlueCEInfoLRMSType: gridlet\n" in published
    assert "GlueCEStateFreeCPUs: 8\n" in published

    added = user("clusters", "add", "north", "--here", "--bin-path", commands)
    assert "north/all.q" in added.stdout
    assert "Added north (gridlet-1.0)" in added.stderr
    del user.environment["GL_ROOT"]  # It was stored.

    user("run", "--each", "word=to,fro", "--", "sh", "-c", "echo {word} $GL_TASK_ID")
    assert [user.results(job=job)["stdout"] for job in (1, 2)] == ["to 1\n", "fro 2\n"]

    user.write("job.sh", "#!/bin/sh\n#GL -N hello\necho $JOBFERRY_NAME\n")
    user("run", "job.sh")
    assert [path.read_text() for path in user.folder.glob("hello.o[0-9]*")] == ["hello\n"]
    assert "no #GL, #SBATCH" in user("check", user.write("plain.sh", "#!/bin/sh\n"), status=2).stderr
