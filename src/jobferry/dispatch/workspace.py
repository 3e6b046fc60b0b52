"""The journal and the clusters, as one command uses them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Struct

from jobferry import folders
from jobferry.journal.database import Journal
from jobferry.journal.jobs import JobRecord, Span, load_jobs
from jobferry.journal.parcels import service_url
from jobferry.journal.submissions import Submission, find_submission, list_submissions, load_template
from jobferry.journal.summaries import Bunch, count_states, summarise
from jobferry.model.errors import ClusterError, InputError, suggestion

if TYPE_CHECKING:
    from jobferry.dispatch.arc.service import Service
    from jobferry.dispatch.following.errands import Hurry
    from jobferry.model.job import Job
    from jobferry.model.sweep import Sweep
    from jobferry.sites.settings import ClusterSettings
    from jobferry.sites.site import Site


class Selection(Struct, frozen=True):
    """A whole submission, or some of its jobs."""

    submission: Submission
    numbers: frozenset[int] | None = None

    @property
    def span(self) -> Span:
        return Span(self.submission.id, self.numbers)

    @property
    def size(self) -> int:
        return self.submission.jobs if self.numbers is None else len(self.numbers)


class Workspace:
    """`tell` takes messages for the user; each is passed on once. `progress` takes lines that replace each other."""

    def __init__(
        self, tell: Callable[[str], None] = lambda message: None, progress: Callable[[str], None] = lambda line: None
    ) -> None:
        self.progress = progress
        self.hurry: Hurry | None = None
        self._tell = tell
        self._told: set[str] = set()
        self._sites: dict[str, Site] = {}
        self._services: dict[str, Service] = {}
        self._templates: dict[tuple[int, int], Sweep] = {}

    def tell(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            self._tell(message)

    @contextmanager
    def surveying_with(self, hurry: "Hurry | None") -> Iterator[None]:
        """Meanwhile, surveys leave out a cluster that is late."""
        self.hurry = hurry
        try:
            yield
        finally:
            self.hurry = None

    @cached_property
    def journal(self) -> Journal:
        return Journal(folders.state_folder())

    @cached_property
    def configured(self) -> "dict[str, ClusterSettings]":
        from jobferry.sites.settings import load_settings

        return load_settings(folders.clusters_file())

    def site(self, name: str) -> "Site":
        """Raises ClusterError for one that is not configured any more."""
        from jobferry.sites.settings import LOCAL, ClusterSettings
        from jobferry.sites.site import Site

        if name not in self._sites:
            if name != LOCAL and name not in self.configured:
                raise ClusterError(f"is no longer in {folders.clusters_file()}")
            if name in self.configured and self.configured[name].url:
                raise ClusterError("is reached through ARC, which gives no access to its folders")
            self._sites[name] = Site(self.configured.get(name) or ClusterSettings(LOCAL, LOCAL))
        return self._sites[name]

    def service(self, name: str) -> "Service | None":
        """The cluster's ARC service, if that is how it is reached. A discovered one is known from its parcels."""
        if name not in self._services:
            if (settings := self.configured.get(name)) and settings.url:
                from jobferry.dispatch.arc.service import Service

                self._services[name] = Service(settings, self.tell)
            elif not settings and name != "local" and (url := service_url(self.journal, name)):
                self.meet(name, url)
        return self._services.get(name)

    def meet(self, name: str, url: str) -> "Service":
        from jobferry.dispatch.arc.service import Service
        from jobferry.sites.settings import ARC, ClusterSettings

        self._services[name] = Service(ClusterSettings(name, ARC, url=url), self.tell, configured=False)
        return self._services[name]

    def reach(self, name: str) -> "Site | Service":
        return self.service(name) or self.site(name)

    def named_site(self, name: str, origin: str = "") -> "Site":
        """For a name that the user typed."""
        self.require_known(name, origin)
        try:
            return self.site(name)
        except ClusterError as error:
            raise InputError(f"{name} {error}", origin) from None

    def require_known(self, name: str, origin: str = "") -> None:
        if name not in (known := list(dict.fromkeys([*self.configured, "local"]))):
            advice = suggestion(name, known) or f"; there are: {', '.join(known)}"
            raise InputError(f"unknown cluster '{name}'{advice}", origin)

    def sweep(self, submission: int, template: int) -> "Sweep":
        if (key := (submission, template)) not in self._templates:
            self._templates[key] = load_template(self.journal, *key)
        return self._templates[key]

    def name_of(self, record: JobRecord) -> str:
        return self.sweep(record.submission, record.template).name_of(record.number)

    def template_of(self, record: JobRecord) -> "Job":
        """The form that its latest attempt runs, without the job's own values."""
        return self.sweep(record.submission, record.template).job.forms[record.form]

    def form_of(self, record: JobRecord) -> "Job":
        """The same, with them."""
        from jobferry.describe.sweeps import job_at

        return job_at(self.sweep(record.submission, record.template), record.number).forms[record.form]

    def select(self, ids: Iterable[str]) -> list[Selection]:
        """From ids such as 7 and 7.42."""
        numbers: dict[Submission, set[int] | None] = {}
        for written in ids:
            if not (parts := re.fullmatch(r"([0-9]{1,15})(?:\.([0-9]{1,15}))?", written.strip())):
                raise InputError(f"'{written}' is not an id; write 7 for a submission, or 7.42 for one of its jobs")
            if not (submission := find_submission(self.journal, int(parts[1]))):
                raise InputError(f"there is no submission {parts[1]}")
            if parts[2] is None:
                numbers[submission] = None
            elif not 1 <= int(parts[2]) <= submission.jobs:
                raise InputError(f"submission {submission.id} has no job {parts[2]}")
            elif (chosen := numbers.setdefault(submission, set())) is not None:
                chosen.add(int(parts[2]))
        return [Selection(key, None if chosen is None else frozenset(chosen)) for key, chosen in numbers.items()]

    def everything(self) -> list[Selection]:
        return [Selection(submission) for submission in list_submissions(self.journal)]

    def records(self, selections: Sequence[Selection]) -> Iterator[JobRecord]:
        return (record for selection in selections for record in load_jobs(self.journal, selection.span))

    def bunches(self, selections: Sequence[Selection]) -> list[Bunch]:
        return [bunch for selection in selections for bunch in summarise(self.journal, selection.span)]

    def counts(self, selections: Sequence[Selection]) -> Counter[str]:
        return sum((count_states(self.journal, selection.span) for selection in selections), Counter())
