"""Counting each submission's jobs in the background, so that no page waits for a million rows."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec import Struct

from jobferry.dispatch.workspace import Workspace
from jobferry.journal.browsing import data_version, forbid_writes, give_way_to_searches, latest_parcels
from jobferry.journal.database import Journal
from jobferry.journal.jobs import Span
from jobferry.journal.submissions import Submission, list_submissions
from jobferry.journal.summaries import Bunch, summarise
from jobferry.journal.timeline import Changes, load_changes
from jobferry.model.states import State, count_unfinished
from jobferry.web.timeline import Timeline

_MOST_EXAMPLES = 4
_SPARE_S = 0.03  # For each round, to count finished submissions again.


class Trouble(Struct):
    """Jobs that failed for one cause, or are held."""

    cause: str
    count: int
    examples: list[Bunch]  # The largest bunches.


class Tally(Struct):
    states: Counter[str]
    places: dict[str, Counter[str]]  # States by CLUSTER/QUEUE.
    failures: list[Trouble]
    held: list[Trouble]
    changes: dict[str, Changes]
    version: int  # Of the journal, when it was counted.
    latest_parcel: int | None


class Overall(Struct):
    states: Counter[str] = Counter()
    places: dict[str, Counter[str]] = {}
    failures: list[Trouble] = []
    timeline: Timeline = Timeline([])


def _by_cause(troubles: Iterable[Trouble]) -> list[Trouble]:
    """The commonest first."""
    merged: dict[str, Trouble] = {}
    for trouble in troubles:
        known = merged.setdefault(trouble.cause, Trouble(trouble.cause, 0, []))
        known.count += trouble.count
        known.examples += trouble.examples
    for trouble in merged.values():
        trouble.examples = sorted(trouble.examples, key=lambda bunch: -bunch.count)[:_MOST_EXAMPLES]
    return sorted(merged.values(), key=lambda trouble: -trouble.count)


def _troubles(bunches: Sequence[Bunch], state: State) -> list[Trouble]:
    return _by_cause(Trouble(bunch.cause or state, bunch.count, [bunch]) for bunch in bunches if bunch.state == state)


def _count(journal: Journal, submission: Submission, version: int, latest_parcel: int | None) -> Tally:
    bunches = summarise(journal, Span(submission.id))
    states: Counter[str] = Counter()
    places: dict[str, Counter[str]] = {}
    for bunch in bunches:
        states[bunch.state] += bunch.count
        if bunch.place:
            places.setdefault(bunch.place, Counter())[bunch.state] += bunch.count
    failures, held = _troubles(bunches, State.FAILED), _troubles(bunches, State.HELD)
    return Tally(states, places, failures, held, load_changes(journal, submission, time.time()), version, latest_parcel)


def _add_up(tallies: Sequence[Tally]) -> Overall:
    states: Counter[str] = Counter()
    places: dict[str, Counter[str]] = {}
    for tally in tallies:
        states.update(tally.states)
        for place, counts in tally.places.items():
            places.setdefault(place, Counter()).update(counts)
    failures = _by_cause(trouble for tally in tallies for trouble in tally.failures)
    return Overall(states, places, failures, Timeline([tally.changes for tally in tallies]))


class Census:
    """One thread calls `update`. Others may read the attributes, whose values are replaced and never changed."""

    def __init__(self) -> None:
        self.submissions: list[Submission] = []  # The newest first.
        self.tallies: dict[int, Tally] = {}  # Only to look one up: it grows meanwhile.
        self.overall = Overall()
        self.counted_at: float | None = None
        self._spare_s = 0.0

    @cached_property
    def _journal(self) -> Journal:
        journal = Workspace().journal
        forbid_writes(journal)
        give_way_to_searches(journal)
        return journal

    def update(self) -> None:
        began, version = time.time(), data_version(self._journal)
        listed, parcels = list_submissions(self._journal)[::-1], latest_parcels(self._journal)
        changed, self.submissions = listed != self.submissions, listed
        settled = []
        for submission in listed:
            tally, parcel = self.tallies.get(submission.id), parcels.get(submission.id)
            if tally and tally.version == version:
                continue
            if tally and tally.latest_parcel == parcel and not count_unfinished(tally.states):
                settled.append((tally, submission))
            else:
                self.tallies[submission.id], changed = _count(self._journal, submission, version, parcel), True
        if self._count_again(settled, version) or changed:
            self.overall = _add_up([self.tallies[submission.id] for submission in listed])
        self.counted_at = began

    def _count_again(self, settled: list[tuple[Tally, Submission]], version: int) -> bool:
        """A finished submission changes with no new parcel only if `retry` finds no room. True if one had."""
        self._spare_s, changed = min(_SPARE_S, self._spare_s + _SPARE_S), False
        for old, submission in sorted(settled, key=lambda pair: pair[0].version):
            if self._spare_s <= 0:
                break
            began = time.monotonic()
            new = self.tallies[submission.id] = _count(self._journal, submission, version, old.latest_parcel)
            changed = changed or new.states != old.states
            self._spare_s -= time.monotonic() - began
        return changed
