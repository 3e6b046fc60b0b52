import shutil
import signal

import pytest
from hypothesis import settings

from testbed import slurm
from tests.prerequisites import need_programs
from tests.user import User

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")
# A suite that was started in the background ignores Ctrl-C, and so would the commands that it tests.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def user(tmp_path):
    """Someone with an empty home, in an empty folder."""
    someone = User(tmp_path)
    yield someone
    someone.leave()


@pytest.fixture(scope="session")
def slurm_bed():
    need_programs(*slurm.PROGRAMS)
    north_partitions = """
        PartitionName=long Nodes=n1 MaxTime=600 State=DOWN
        PartitionName=urgent Nodes=n1 Hidden=YES PriorityTier=9
        PreemptType=preempt/partition_prio
        PreemptMode=CANCEL
    """
    with slurm.SlurmBed() as bed:
        bed.start(
            north={"cpus": 4, "gpus": 2, "extra": north_partitions},
            south={"cpus": 2, "extra": "MaxArraySize=3", "login_shell": shutil.which("tcsh") or "sh"},
            # It looks the roomiest by far, and refuses any job without a time limit.
            picky={"cpus": 4000, "extra": "JobSubmitPlugins=require_timelimit"},
        )
        yield bed


@pytest.fixture
def bed(slurm_bed):
    """The clusters, with empty queues."""
    yield slurm_bed
    for cluster in slurm_bed.clusters.values():
        cluster.cancel_all()
