"""Flags, aborts and faults."""

import subprocess
import sys
from pathlib import Path

import pytest

from jobferry.batch.base import Result
from tests.recordings.replay import Replay

BATCH_COMMANDS = [
    *(("openpbs", "pbs", command) for command in ("qstat -B -f", "qstat -Q -f", "pbsnodes -a", "qstat -t")),
    *(
        ("openlava", "lsf", command)
        for command in (
            "lsid",
            "bqueues -l",
            "bhosts -w",
            "lshosts -w",
            "bmgroup -r",
            "bjobs -u all",
            "bjobs -u all -a -W",
        )
    ),
    *(
        ("condor", "condor", command)
        for command in ("condor_version", "condor_status -long", "condor_q -global -allusers -json")
    ),
]


def test_the_installed_program_takes_its_system_from_its_name(tmp_path):
    command = [Path(sys.executable).with_name("glue-ce-lsf"), "-cluster-batch-system-bin-path"]
    printed = subprocess.check_output([*command, Replay("openlava").install(tmp_path)], text=True)
    assert ":2119/jobmanager-lsf-short,mds-vo-name=local,o=grid\n" in printed


def test_pbs_is_the_default(glue_ce):
    assert glue_ce(on=Replay("torque")).ces["short"]["GlueCEUniqueID"] == "ce.example.org:2119/jobmanager-pbs-short"


def test_a_system_has_several_spellings(glue_ce):
    assert list(glue_ce("--lrms=HTCondor", on=Replay("condor"), program="glue-ce-condor").ces) == ["testpool"]


def test_name_and_flag_must_agree(glue_ce):
    assert "glue-ce-lsf and -lrms pbs conflict" in glue_ce(program="glue-ce-lsf").complaint


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-lrms sge", "unknown batch system 'sge'"),
        ("-lrms lsf", "conflict"),
        ("-cluster-batch-system-bin-path nowhere", "there is no folder nowhere"),
        ("-queue shrot", "no queue 'shrot'; did you mean 'short'?"),
        ("-rms-execution-queue short", "must be given together"),
        ("-rms-submission-queues short", "must be given together"),
        ("-rms-execution-queue short -rms-submission-queues long short", "cannot be both"),
        ("-rms-execution-queue nope -rms-submission-queues long", "no queue 'nope'"),
        ("-rms-execution-queue short -rms-submission-queues nope", "no queue 'nope'"),
        ("-static missing.ldif", "missing.ldif: cannot be read"),
        ("-vo missing", "missing: cannot be read"),
        ("-cesebind missing", "missing: cannot be read"),
        ("-auth-users-from-grid-mapfile -grid-mapfile missing", "missing: cannot be read"),
        ("-maxwalltime 10:30", "ambiguous"),
        ("-ttl 0", "longer than 0"),
        ("-format xml", "invalid choice"),
        ("-idle-job-threshold 10", "not a fraction"),
        ("-sshworkernode=-oProxyCommand=x", "not a host name"),
    ],
)
def test_bad_arguments_abort(glue_ce, arguments, cause):
    run = glue_ce(*arguments.split())
    assert cause in run.complaint
    assert run.status == 2


def test_rms_queues_are_not_for_condor(glue_ce):
    run = glue_ce("-rms-execution-queue", "a", "-rms-submission-queues", "b", on="condor")
    assert "PBS and LSF only" in run.complaint


def test_a_flag_without_effect_says_so(glue_ce):
    run = glue_ce("-maxwalltime", "00:01:00")
    assert run.figures("short", "MaxWallClockTime") == [30]
    assert "HTCondor only" in run.stderr


def test_queues_can_be_chosen(glue_ce):
    assert list(glue_ce("-queue", "long", "short", "-queue", "atlas,long").ces) == ["short", "long", "atlas"]


@pytest.mark.parametrize(("recording", "system", "command"), BATCH_COMMANDS)
@pytest.mark.parametrize(
    "answer",
    [Result(1, stderr="it broke"), Result(0, "Segmentation violation in the library, core dumped\n")],
    ids=["fails", "nonsense"],
)
def test_a_faulty_command_publishes_nothing(glue_ce, recording, system, command, answer):
    cluster = Replay(recording)
    cluster.answers[command] = answer
    run = glue_ce("-lrms", system, on=cluster)
    assert command.split()[0] in run.complaint
    assert ("it broke" if answer.status else "unreadable") in run.complaint
    assert run.status == 1


def test_a_command_that_hangs_publishes_nothing(glue_ce):
    lsf = Replay("openlava")
    lsf.answers["bqueues -l"] = Result(None, lsf.result("bqueues -l").stdout, "LIM not responding ... still trying\n")
    assert "bqueues -l: no answer in time (LIM not" in glue_ce("-lrms", "lsf", "-timeout", "1", on=lsf).complaint


@pytest.mark.parametrize(("command", "cause"), [("qstat -Q -f", "no queues"), ("pbsnodes -a", "no node information")])
def test_an_empty_cluster_aborts(glue_ce, command, cause):
    pbs = Replay("torque")
    pbs.answers[command] = ""
    assert cause in glue_ce(on=pbs).complaint


def test_queues_that_differ_only_in_case_abort(glue_ce):
    pbs = Replay("torque")
    pbs.edit("qstat -Q -f", "Queue: atlas", "Queue: Short")
    assert "ignores case" in glue_ce(on=pbs).complaint


def test_an_unknown_pbs_server_gives_way_to_the_default(glue_ce):
    pbs = Replay("openpbs")
    pbs.answers["qstat -B -f nosuch.invalid"] = pbs.files["err_unknown_server.txt"]
    assert glue_ce("-cluster", "nosuch.invalid", on=pbs).figures("short", "TotalJobs") == [5]
