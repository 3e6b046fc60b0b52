"""Events as jf_look_with_events prints them: each with its first lines, joined by tabs."""

import pytest

from jobferry.batch.base import Ending
from jobferry.batch.condor.events import CLEARED, TAKEN_BACK, Story


def event(code, *lines):
    return f"{code:03} (007.002.000) 2027-01-04 13:59:27 " + "\t\t".join(lines)


def held(code, reason):
    return event(12, "Job was held.", reason, f"Code {code} Subcode 0")


def aborted(reason):
    return event(9, "Job was aborted.", reason)


SUPPLIED = event(40, "Finished transferring input files")
EXECUTING = event(1, "Job executing on host: <127.0.0.1:42129?alias=vm>", "SlotName: slot1_1@node.example.org")
EVICTED = event(4, "Job was evicted.", "(0) CPU times")
OURS = aborted(f"{CLEARED} (by user me)")
STORIES = {
    "taken back": ([aborted(f"{TAKEN_BACK} (by user me)")], False, None),
    "inputs missing": ([SUPPLIED, held(13, "Transfer input files failure"), OURS], False, None),
    "start perhaps not logged": ([SUPPLIED, event(7, "Shadow exception!"), OURS], True, None),
    "memory": ([SUPPLIED, EXECUTING, held(34, "over its limit"), OURS], True, Ending.MEMORY),
    "time": ([SUPPLIED, EXECUTING, held(47, "exceeded"), OURS], True, Ending.TIMEOUT),
    "results stuck": ([SUPPLIED, EXECUTING, held(12, "Disk quota exceeded"), OURS], True, Ending.INTERRUPTED),
    "user's removal": ([EXECUTING, EVICTED, aborted("not needed (by user me)")], True, Ending.CANCELLED),
    "site's removal": ([EXECUTING, EVICTED, aborted("wall time exceeded")], True, Ending.TIMEOUT),
    "completed": (
        [EXECUTING, event(5, "Job terminated.", "(1) Normal termination (return value 0)")],
        True,
        Ending.COMPLETED,
    ),
    "killed": (
        [EXECUTING, event(5, "Job terminated.", "(0) Abnormal termination (signal 9)")],
        True,
        Ending.INTERRUPTED,
    ),
}


@pytest.mark.parametrize(("events", "started", "ending"), STORIES.values(), ids=STORIES)
def test_a_job_has_left_only_with_its_last_event(events, started, ending):
    story = Story()
    for text in events:
        assert not story.left
        story.add(text)
    assert (story.left, story.batch_id, story.may_have_started, story.ending) == (True, "7", started, ending)
    assert story.host == ("node.example.org" if EXECUTING in events else None)
