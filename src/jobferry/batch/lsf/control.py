"""Submitting, watching and cancelling jobs on IBM's LSF and on OpenLava."""

import re
from collections.abc import Iterator, Sequence

from jobferry.batch import launching
from jobferry.batch.answers import last_id, unreadable
from jobferry.batch.base import (
    EVERY_MEMBER,
    Access,
    Command,
    Ending,
    Handle,
    Observation,
    Observations,
    Phase,
    Refusal,
    log_reader,
    note,
)
from jobferry.batch.lsf import bsub
from jobferry.batch.options import mail_addresses, unsent_mail
from jobferry.model.job import NEUTRAL_PRIORITY, Wishes

INDEX_VARIABLE = launching.INDEX_VARIABLE
RUNNER_PRELUDE = "jf_stop_signals='USR2 XCPU'"  # These end a job at its limits.
ALLOCATION = """echo "$LSB_MCPU_HOSTS" | awk '{ for (i = 1; i < NF; i += 2) for (n = $(i + 1); n--; ) print $i }'"""
submit_command = bsub.submit_command

_REASONS_FOLLOW = "\njobferry: reasons\n"
# bjobs calls an empty list a failure. The calls for reasons may fail, and OpenLava knows none for an exit.
# The log has the reason for an exit too, but not when the job's report goes by mail.
_STATUS = f"""\
unset LSB_BJOBS_FORMAT
listing=$({{
    said=$(bjobs -a -w 2>&1 >&3) || case $said in
        *'No job found') ;;
        *) printf '%s\\n' "$said" >&2; exit 1 ;;
    esac
}} 3>&1) || exit
case $listing in '' | 'No job found') exit 0 ;; esac
printf '%s{_REASONS_FOLLOW}' "$listing"
case $listing in *' EXIT '*.jf-*) bjobs -d -noheader -o 'jobid jobindex exit_reason' 2>/dev/null ;; esac
case $listing in *' PEND '* | *' PSUSP '*) bjobs -p -w 2>/dev/null ;; esac
exit 0"""
_ROW = re.compile(r"^(\d+) +\S+ +([A-Z]{3,5}) +\S+ +\S+ +(.*)((?:\n .*)*)", re.MULTILINE)
_EXIT_REASON = re.compile(r"^(\d+) +(\d{1,18}) +(TERM_.*)", re.MULTILINE)
_NAME = re.compile(r"(?<!\S)\S*\.jf-[0-9a-f]{16}")
_INDEX = re.compile(r"\[(\d{1,18})\] ")
_WAITING = frozenset({"PEND", "PSUSP", "WAIT", "PROV"})
_ENDINGS = {"DONE": Ending.COMPLETED, "EXIT": None, "ZOMBI": Ending.INTERRUPTED}
_NEVER_CLEARS = re.compile(r"never satisfied")
_NOT_NOW = re.compile(
    r"Queue has been closed|job threshold reached|reached its job limit|No job Id can be used|LIM is down|is down"
    r"|not responding|Connection refused|try later|cannot fork|Cannot connect|Please wait",
    re.IGNORECASE,
)
_UNCERTAIN = re.compile(
    r"time(d )?out|End of file|protocol error|XDR|Failed in an LSF library(?! call: LIM is down)|internal error", re.I
)
ending_in_log = log_reader(
    (re.compile(r"^TERM_(MEMLIMIT|SWAP)\b", re.MULTILINE), Ending.MEMORY),
    (re.compile(r"^TERM_(RUNLIMIT|CPULIMIT|DEADLINE)\b", re.MULTILINE), Ending.TIMEOUT),
    (re.compile(r"^TERM_(PREEMPT|REQUEUE_|LOAD|WINDOW|ZOMBIE|RC|REMOVE_HUNG)", re.MULTILINE), Ending.INTERRUPTED),
    (re.compile(r"^TERM_((FORCE_)?(OWNER|ADMIN)|BUCKET_KILL)\b", re.MULTILINE), Ending.CANCELLED),
    # LSF's report quotes the job script, in which these notes do not begin a line.
    (re.compile(f"^{bsub.RUN_LIMIT_NOTE}", re.MULTILINE), Ending.TIMEOUT),
    (re.compile(f"^{bsub.KILL_NOTE}", re.MULTILINE), Ending.CANCELLED),
)


def unhonoured(wishes: Wishes) -> list[str]:
    notes = unsent_mail("LSF", wishes, bsub.MAIL_OPTIONS)
    if len(set(mail_addresses(wishes))) > 1:
        notes.append("notify: LSF mails only the first address")
    if wishes.priority not in (None, NEUTRAL_PRIORITY):
        notes.append("priority: its range on LSF is the site's own; use the directive -sp")
    return notes


def parse_receipt(output: str) -> str | None:
    return last_id(r"^Job <(\d+)> is submitted", output)


def classify_refusal(complaint: str) -> Refusal:
    return Refusal.of(complaint, _UNCERTAIN, _NOT_NOW)


def status_command(access: Access) -> Command:
    return ["sh", "-c", _STATUS]


def history_command(batch_ids: Sequence[str]) -> Command | None:
    """bjobs keeps finished jobs for an hour, and the log says why one was stopped."""
    return None


def parse_status(output: str) -> Observations:
    listing, _, pending = output.partition(_REASONS_FOLLOW)
    if output.strip() and not re.search(r"^JOBID +USER +STAT +QUEUE", listing, re.MULTILINE):
        raise unreadable("bjobs", listing)
    reasons = {(row[1], index): " ".join(row[4].split()).strip(" ;") for row, index in _rows(pending)}
    for batch_id, member, reason in _EXIT_REASON.findall(pending):
        reasons[batch_id, int(member) - bsub.FIRST_INDEX if int(member) else EVERY_MEMBER] = reason
    observations: Observations = {}
    for row, index in _rows(listing):
        name = _NAME.search(row[3])
        observation = _observation(row, reasons.get((row[1], index), ""))
        note(observations, name[0] if name else "", index, observation)
    return observations


def _rows(listing: str) -> Iterator[tuple[re.Match[str], int]]:
    for row in _ROW.finditer(listing):
        index = _INDEX.search(row[3])
        yield row, int(index[1]) - bsub.FIRST_INDEX if index else EVERY_MEMBER


def _observation(row: re.Match[str], reason: str) -> Observation:
    batch_id, state, rest, _ = row.groups()
    if state == "EXIT" and (rest.startswith("- ") or _NAME.match(rest)):
        return Observation(Phase.ENDED, batch_id, Ending.CANCELLED)  # It never had a host.
    if state in _ENDINGS:
        return Observation(Phase.ENDED, batch_id, _ENDINGS[state] or ending_in_log(reason))
    if state in _WAITING:
        # OpenLava 4.0 has no words for some reasons, and prints only their count of hosts.
        reason = "" if reason.startswith(":") else reason
        return Observation(Phase.STUCK if _NEVER_CLEARS.search(reason) else Phase.QUEUED, batch_id, reason=reason)
    return Observation(Phase.RUNNING, batch_id)


def cancel_command(handle: Handle, indices: Sequence[int] | None, access: Access) -> Command:
    """It goes by the name, so an id that was reused hits nothing. The id 0 means every match."""
    members = f"[{','.join(str(index + bsub.FIRST_INDEX) for index in indices)}]" if indices else ""
    return ["bkill", "-J", handle.job_name + members, "0"]
