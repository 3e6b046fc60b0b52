"""The waves in which ngsub's jobs go."""

import pytest

from jobferry.describe.ngsub import describe_request
from jobferry.dispatch.placing.groups import Group, as_new, place_group
from jobferry.dispatch.sending.trials import Trials
from tests.broker.pictures import broker, cluster


def waves(*requests, in_order=True):
    """Their sizes, where every job is taken."""
    sweeps = describe_request([f"&(executable=/x){each}" for each in requests], [], {}).sweeps
    chooser = broker(cluster(cpus=8, free_cpus=8))
    groups = (Group(sweep, sweep.job, held) for sweep, held in zip(sweeps, as_new(sweeps), strict=True))
    members = [member for group in groups for member in place_group(group, chooser)]
    trials, sizes = Trials(in_order), []
    while (start := sum(sizes)) < len(members):
        sizes.append(trials.end_of_wave(members, start) - start)
        for member in members[start : start + sizes[-1]]:
            trials.note_taken(member)
    return sizes


@pytest.mark.parametrize(
    ("third", "sizes"),
    [
        ("(walltime=10)(memory=100)", [1, 1, 2]),
        ("(walltime=15)(memory=150)", [1, 1, 2]),
        ("(walltime=5)(memory=150)", [1, 1, 1, 1]),
        ("(walltime=15)(memory=300)", [1, 1, 1, 1]),
        ("(walltime=15)", [1, 1, 1, 1]),
        ("(walltime=15)(memory=75)(count=2)", [1, 1, 1, 1]),
    ],
)
def test_only_a_request_between_two_that_were_taken_goes_with_later_jobs(third, sizes):
    assert waves("(walltime=10)(memory=100)", "(walltime=20)(memory=200)", third, "(walltime=99)") == sizes


def test_out_of_order_a_queue_is_tried_once():
    assert waves("(walltime=1)", "(walltime=2)", in_order=False) == [2]


def test_dry_runs_go_together():
    assert waves(*(f"(walltime={minutes})(dryrun=yes)" for minutes in range(1, 9))) == [8]
