"""One record that cannot be read costs a broker only that record, and stops the provider."""

import pytest

from jobferry.batch.base import Access
from jobferry.batch.table import surveyor
from jobferry.model.errors import ClusterError
from tests.batch.test_slurm_survey import NODES, PARTITIONS, slurm
from tests.recordings.replay import Replay

# The system, its recording, a command, and a bad record to put before or after its output.
CASES = [
    ("pbs", "openpbs", "pbsnodes -a", "{}\nodd\n     state = free\n     resources_available.ncpus = many\n"),
    ("pbs", "torque", "qstat -Q -f", "{}\nQueue: odd\n    enabled = True\n"),
    ("lsf", "openlava", "bhosts -w", "{}odd ok - many 0 0 0 0 0\n"),
    ("lsf", "openlava", "lshosts -w", "{}odd\n"),
    ("lsf", "openlava", "bqueues -l", "{}\nQUEUE: odd\n"),
    ("condor", "condor", "condor_status -long", 'Name = "odd"\n\n{}'),
    ("slurm", None, NODES, "NodeName=odd Partitions=main\n{}"),
    ("slurm", None, PARTITIONS, "PartitionName=odd\n{}"),
]


@pytest.mark.parametrize(("system", "recording", "command", "spoilt"), CASES)
def test_a_bad_record(system, recording, command, spoilt):
    cluster, survey = Replay(recording) if recording else slurm(), surveyor(system).survey
    sound = survey(cluster, Access("north"))
    cluster.answers[command] = spoilt.format(cluster.result(command).stdout)
    found = survey(cluster, Access("north"))
    assert (found.queues, found.nodes) == (sound.queues, sound.nodes)
    with pytest.raises(ClusterError, match="unreadable"):
        survey(cluster, Access("north", whole_site=True))


def test_nothing_but_bad_records_is_not_an_empty_cluster():
    cluster = slurm()
    cluster.answers[PARTITIONS] = "PartitionName=odd\n"
    with pytest.raises(ClusterError, match="odd has no state"):
        surveyor("slurm").survey(cluster, Access("north"))
