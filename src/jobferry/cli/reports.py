"""Jobs as the commands show them."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence

from jobferry.api.jobs import Jobs
from jobferry.api.records import detail_of
from jobferry.cli.formats import writer
from jobferry.cli.output import print_table, say, tell
from jobferry.dispatch.workspace import Workspace
from jobferry.journal.jobs import JobRecord
from jobferry.journal.summaries import Bunch
from jobferry.model.states import State, tally
from jobferry.model.units import and_more, counted, format_duration

_MOST_ROWS = 50
_MOST_GROUPS = 5


def print_submissions(jobs: Jobs, data_format: str | None) -> None:
    rows = [(selection.submission, jobs.workspace.counts([selection])) for selection in jobs.selections]
    if data_format:
        writer(data_format).print_list(
            {"id": str(s.id), "name": s.name, "jobs": s.jobs, "states": dict(states)} for s, states in rows
        )
    elif rows:
        print_table(
            ["ID", "NAME", "SUBMITTED", "JOBS"],
            [(s.id, s.name, time.strftime("%Y-%m-%d %H:%M", time.localtime(s.created_at)), tally(c)) for s, c in rows],
        )
    else:
        tell("No submissions. Try: jobferry run -- echo hello")


def print_status(jobs: Jobs, every_row: bool) -> None:
    bunches = jobs.bunches()
    if every_row or len(jobs) <= _MOST_ROWS:
        _print_jobs(jobs)
    else:
        _print_summary(jobs.workspace, bunches)
    tell_what_needs_doing(jobs.workspace, bunches)


def tally_places(bunches: Iterable[Bunch]) -> str:
    places: Counter[str] = Counter()
    for bunch in bunches:
        if bunch.place:
            places[bunch.place] += bunch.count
    return ", ".join(f"{place} {count}" for place, count in places.most_common())


def _state(job: JobRecord | Bunch) -> str:
    return f"{job.state} ({job.cause})" if job.cause else job.state


def _print_summary(workspace: Workspace, bunches: Sequence[Bunch]) -> None:
    counts: Counter[tuple[str, str | None]] = Counter()
    for bunch in sorted(bunches, key=lambda bunch: list(State).index(State(bunch.state))):
        counts[_state(bunch), bunch.place] += bunch.count
    print_table(["JOBS", "STATE", "QUEUE"], [(count, *group) for group, count in counts.items()])
    for line in troubles(workspace, bunches):
        say(line)


def _print_jobs(jobs: Jobs) -> None:
    print_table(
        ["ID", "NAME", "STATE", "QUEUE", "TIME", "DETAIL"],
        (
            (
                record.id,
                jobs.workspace.name_of(record),
                _state(record),
                f"{record.cluster}/{record.queue}" if record.placed else None,
                format_duration(round(record.runtime_s)) if record.runtime_s is not None and record.final else None,
                " ".join(": ".join(filter(None, [detail_of(record), record.sample])).split()),
            )
            for record in jobs.records()
        ),
    )


def troubles(workspace: Workspace, bunches: Iterable[Bunch], samples: bool = True) -> list[str]:
    """A line for each way in which jobs have failed or are held up, the commonest first."""
    groups: dict[tuple[str, str], list[Bunch]] = {}
    for bunch in bunches:
        if bunch.state in (State.FAILED, State.CANCELLED) or (bunch.state == State.HELD and bunch.detail):
            groups.setdefault((_state(bunch), bunch.detail), []).append(bunch)
    ranked = sorted(groups.items(), key=lambda group: -sum(bunch.count for bunch in group[1]))
    lines = []
    for (state, detail), alike in ranked[:_MOST_GROUPS]:
        first, sample = alike[0], next((bunch.sample for bunch in alike if bunch.sample and samples), None)
        name = workspace.sweep(first.submission, first.template).name_of(first.first)
        who = and_more(f"{first.submission}.{first.first} {name}", sum(bunch.count for bunch in alike) - 1)
        lines.append(": ".join(filter(None, [who, state, detail])) + (f"\n  For example: {sample}" if sample else ""))
    if unshown := len(ranked[_MOST_GROUPS:]):
        lines.append(f"And {counted(unshown, 'other kind')}; see `jobferry status --all`.")
    return lines


def tell_troubles(workspace: Workspace, bunches: Sequence[Bunch], samples: bool = True) -> None:
    for line in troubles(workspace, bunches, samples):
        tell(line)
    tell_what_needs_doing(workspace, bunches)


def tell_what_needs_doing(workspace: Workspace, bunches: Sequence[Bunch]) -> None:
    counts: Counter[tuple[int, str]] = Counter()
    for bunch in bunches:
        counts[bunch.submission, bunch.state] += bunch.count
    for (submission, state), count in counts.items():
        jobs, wait = counted(count, "job"), f"`jobferry wait {submission}`"
        if state == State.UNKNOWN:
            tell(f"The hand-over of {jobs} is not confirmed; {wait} will settle it.")
        elif state == State.HELD and _is_paused(workspace, submission):
            tell(
                f"{jobs} held, because the first ones all failed. `jobferry retry {submission}` tries afresh; "
                f"`jobferry wait --keep-going {submission}` runs the rest regardless."
            )
        elif state == State.HELD and (advice := _advice_on_own_policy(workspace, submission)):
            tell(f"{jobs} held; {advice}")
        elif state == State.HELD:
            tell(f"{jobs} held; {wait} will send {'it' if count == 1 else 'them'}.")


def _advice_on_own_policy(workspace: Workspace, submission: int) -> str | None:
    from jobferry.dispatch.placing import own_policies

    [selection] = workspace.select([str(submission)])
    return own_policies.advice(submission) if own_policies.is_own(selection.submission.policy) else None


def _is_paused(workspace: Workspace, submission: int) -> bool:
    from jobferry.dispatch.following.health import health_of

    return health_of(workspace, submission).paused
