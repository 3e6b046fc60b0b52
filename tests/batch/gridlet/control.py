import shlex

from jobferry.batch import launching
from jobferry.batch.answers import last_id
from jobferry.batch.base import Observation, Phase, Refusal, log_reader, note

INDEX_VARIABLE = launching.INDEX_VARIABLE
RUNNER_PRELUDE = ""
ALLOCATION = ""
ending_in_log = log_reader()


def submit_command(request, folder, access):
    script = launching.launcher(folder, "$GL_TASK_ID", '"$@" >>"$jf_log" 2>&1', first_index=1)
    command = ["glsub", request.handle.job_name, str(request.count), launching.LAUNCHER]
    return launching.submit_through(script, [shlex.join(command)])


def parse_receipt(output):
    return last_id(r"^Your job (\d+) has been submitted", output)


def classify_refusal(complaint):
    return Refusal.NEVER


def unhonoured(wishes):
    return []


def status_command(access):
    return ["glstat", "jobs"]


def history_command(batch_ids):
    return None


def parse_status(output):
    observations = {}
    for batch_id, task, name in (line.split(None, 2) for line in output.splitlines()):
        note(observations, name, int(task) - 1, Observation(Phase.RUNNING, batch_id))
    return observations


def cancel_command(handle, indices, access):
    return ["gldel", handle.job_name, *(str(index + 1) for index in indices or ())]
