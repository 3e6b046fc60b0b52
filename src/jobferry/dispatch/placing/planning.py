"""Getting the picture of the clusters, and a broker for some jobs."""

import time
from collections.abc import Iterable, Sequence
from functools import partial
from random import Random
from typing import TYPE_CHECKING, Self

import msgspec
from msgspec import Struct, structs

from jobferry.broker.conditions import named_clusters
from jobferry.broker.correction import NEWEST_WAITS, SeenWait
from jobferry.broker.placing import Broker, Placement
from jobferry.describe.sweeps import job_at
from jobferry.dispatch.inputs.cache import Cache, cache_folder, cache_name
from jobferry.dispatch.inputs.snapshots import Snapshots
from jobferry.dispatch.placing.groups import Grouping
from jobferry.dispatch.placing.obstacles import obstacle
from jobferry.dispatch.placing.own_policies import policy_for
from jobferry.dispatch.workspace import Workspace
from jobferry.journal import answers
from jobferry.journal.answers import Answer
from jobferry.journal.files import load_catalogue
from jobferry.journal.jobs import Held
from jobferry.journal.submissions import Submission, load_snapshots
from jobferry.journal.waits import measured_waits
from jobferry.model.cluster import Cluster
from jobferry.model.errors import ClusterError, InputError, suggestion
from jobferry.model.job import Attribute, Condition, Job, Source, conditions_in
from jobferry.model.replicas import Catalogue
from jobferry.model.search import Search
from jobferry.sites.settings import ARC, LOCAL, TRANSFERRING
from jobferry.sites.site import Site, Survey, side_by_side

if TYPE_CHECKING:
    from jobferry.dispatch.arc.service import Service

SURVEY = "survey"
_OLDEST_PICTURE_INTERVALS = 3


class _Saved(Struct):
    settings: str  # A picture taken under other settings is not reused.
    survey: Survey


def survey_clusters(workspace: Workspace, names: Iterable[str], cache: str | None = None) -> list[Survey]:
    """Side by side. A cluster that cannot be asked comes back with its error."""
    sites = [workspace.reach(name) for name in names]
    found = {site.name: saved for site in sites if (saved := _saved_survey(workspace, site))}
    asking, asked_at = [site for site in sites if site.name not in found], time.time()
    hurry = workspace.hurry or (lambda name, ask: ask())
    answered = side_by_side(asking, lambda site: hurry(site.name, partial(site.survey, cache)))
    for site, answer in zip(asking, answered, strict=True):
        if isinstance(answer, ClusterError):
            answer = Survey(Cluster(site.name, site.settings.system, error=str(answer)))
        else:
            save_survey(workspace, answer, asked_at)
        found[site.name] = answer
    return [found[site.name] for site in sites]


def list_clusters(workspace: Workspace, indexes: Sequence[str] = ()) -> list[Cluster]:
    if not indexes:
        return [survey.cluster for survey in survey_clusters(workspace, workspace.configured or [LOCAL])]
    from jobferry.dispatch.placing.discovering import discover_clusters

    surveys, _ = discover_clusters(workspace, Search(tuple(indexes)), partial(survey_clusters, workspace))
    return [survey.cluster for survey in surveys]


def shares_files(workspace: Workspace, name: str) -> bool:
    """As in its picture. The cluster is asked only where its settings do not tell."""
    settings = workspace.configured.get(name)
    if not settings or settings.system not in TRANSFERRING:
        return not workspace.service(name)
    if settings.shared_files is not None:
        return settings.shared_files
    return survey_clusters(workspace, [name])[0].cluster.shares_files


def _saved_survey(workspace: Workspace, site: "Site | Service") -> Survey | None:
    interval_s = site.settings.poll_interval
    if not interval_s or answers.take_turn(workspace.journal, site.name, SURVEY, interval_s):
        return None
    answer = answers.last_answer(workspace.journal, site.name, SURVEY)
    if not answer or time.time() - answer.answered_at > _OLDEST_PICTURE_INTERVALS * interval_s:
        return None
    try:
        saved = msgspec.json.decode(answer.body, type=_Saved)
    except msgspec.ValidationError:  # Another release saved it.
        return None
    return saved.survey if saved.settings == repr(site.settings) else None


def save_survey(workspace: Workspace, survey: Survey, asked_at: float | None = None) -> None:
    """Keep it for other processes, where the cluster has a poll_interval. By default it stays as old as it was."""
    site = workspace.configured.get(survey.cluster.name)
    if site and site.poll_interval and not survey.cluster.error:
        earlier = answers.last_answer(workspace.journal, site.name, SURVEY)
        body = msgspec.json.encode(_Saved(repr(site), structs.replace(survey, cache_listing=None)))
        answered_at = asked_at or (earlier.answered_at if earlier else 0)
        answers.save_answer(workspace.journal, site.name, SURVEY, Answer(answered_at, body))


class Planner:
    """`picture` stands in for the configured clusters, which are then not asked."""

    def __init__(
        self,
        workspace: Workspace,
        jobs: Sequence[Job],
        policy: str | None,
        seed: int | None,
        search: Search,
        snapshots: Snapshots,
        picture: Sequence[Cluster] | None = None,
    ) -> None:
        self._workspace, self.snapshots = workspace, snapshots
        chooser = policy_for(policy)
        self.catalogue = _catalogue_for(workspace, jobs)
        by_default = list(workspace.configured) or [LOCAL]
        self.discovered = picture is None and bool(search.indexes)
        self._unusable: dict[str, str] = {}
        self._began = time.time()
        if picture is not None:
            self.surveys = [Survey(cluster) for cluster in picture]
        elif search.indexes:
            from jobferry.dispatch.placing.discovering import discover_clusters

            survey = partial(survey_clusters, workspace)
            self.surveys, self._unusable = discover_clusters(workspace, search, survey, jobs)
        else:
            cache = cache_name(workspace.journal.token) if snapshots.all else None
            self.surveys = survey_clusters(workspace, _clusters_for(jobs, by_default), cache)
        self.caches = {} if picture is not None else self._look_into_caches(workspace)
        self.grouping = Grouping(
            snapshots, {each.cluster.name: self.caches.get(each.cluster.name) for each in self.surveys}
        )
        on_request = () if picture is not None or search.indexes or LOCAL in by_default else (LOCAL,)
        clusters = [survey.cluster for survey in self.surveys]
        waits = seen_waits(workspace, clusters) if picture is None else None
        self.broker = Broker(clusters, chooser, Random(seed), self.catalogue, on_request, self._obstacle, waits)
        for cluster in clusters:
            if cluster.error:
                workspace.tell(f"{cluster.name} is left out: {cluster.error}")

    @classmethod
    def resuming(cls, workspace: Workspace, submission: Submission, held: Iterable[Held]) -> Self:
        """For some jobs of a submission that is in the journal."""
        sweeps = [(workspace.sweep(submission.id, alike.template), alike.numbers) for alike in held]
        jobs = [job_at(sweep, n) for sweep, numbers in sweeps for n in (numbers[:1] if sweep.uniform else numbers)]
        snapshots = Snapshots.decode(load_snapshots(workspace.journal, submission.id))
        return cls(workspace, jobs, submission.policy, submission.seed, search_of(submission), snapshots)

    def _obstacle(self, job: Job, cluster: Cluster) -> str | None:
        return self._unusable.get(cluster.name) or obstacle(self._workspace, job, cluster)

    def _look_into_caches(self, workspace: Workspace) -> dict[str, Cache]:
        """One that cannot be listed counts as empty."""
        caches = {
            survey.cluster.name: Cache(
                workspace.site(survey.cluster.name),
                cache_folder(survey.workdir, workspace.journal.token),
                workspace.progress,
            )
            for survey in self.surveys
            if survey.workdir
        }
        listings = {survey.cluster.name: survey.cache_listing for survey in self.surveys}
        for name, cache in caches.items():
            if (listing := listings[name]) is not None:
                cache.read(listing, self._began)
        if self.snapshots.all:
            side_by_side([cache for name, cache in caches.items() if listings[name] is None], Cache.look)
        return caches


def search_of(submission: Submission) -> Search:
    return msgspec.json.decode(submission.search, type=Search)


def seen_waits(workspace: Workspace, clusters: Iterable[Cluster]) -> dict[str, list[SeenWait]]:
    return {
        f"{cluster.name}/{queue.name}": [
            SeenWait(*pair) for pair in measured_waits(workspace.journal, cluster.name, queue.name, NEWEST_WAITS)
        ]
        for cluster in clusters
        for queue in cluster.queues
    }


def _clusters_for(jobs: Sequence[Job], by_default: list[str]) -> list[str]:
    """A cluster that no job may use is not asked."""
    wanted: set[str] = set()
    for requires in {form.requires for job in jobs for form in job.forms}:
        pinned = {c.value for c in requires if isinstance(c, Condition) and c.attribute is Attribute.CLUSTER_NAME}
        wanted |= (pinned if pinned.issubset([*by_default, LOCAL]) else set()) or set(by_default)
        wanted |= named_clusters(requires) & {LOCAL}
    return [name for name in dict.fromkeys([*by_default, LOCAL]) if name in wanted]


def _catalogue_for(workspace: Workspace, jobs: Sequence[Job]) -> Catalogue:
    forms = [form for job in jobs for form in job.forms]
    reads = any(entry.source is Source.CATALOGUE for form in forms for entry in form.inputs)
    keeps = any(output.keep for form in forms for output in form.outputs or ())
    return load_catalogue(workspace.journal) if reads or keeps else {}


def check_names(workspace: Workspace, jobs: Sequence[Job], configured_only: bool = True) -> None:
    """Raises InputError for a cluster or catalogue entry that does not exist."""
    catalogue = _catalogue_for(workspace, jobs)
    for job in jobs:
        for form in job.forms:
            for entry in form.inputs:
                if entry.source is Source.CATALOGUE and (name := entry.location.partition("/")[0]) not in catalogue:
                    advice = suggestion(name, catalogue) or "; add it with: jobferry replicas add"
                    raise InputError(f"the replica catalogue has no entry '{name}'{advice}", entry.origin)
            for output in form.outputs or ():
                if output.keep and (earlier := catalogue.get(output.keep)):
                    places = ", ".join(map(str, earlier.replicas))
                    workspace.tell(
                        f"If the job succeeds, rc:{output.keep} is its output; the old data stays at {places}."
                    )
            if configured_only:
                for condition in conditions_in(form.requires):
                    if condition.attribute is Attribute.CLUSTER_NAME:
                        workspace.require_known(condition.value, job.origin)
                if form.only_on and form.only_on not in (*workspace.configured, LOCAL):
                    advice = suggestion(form.only_on, workspace.configured)
                    workspace.tell(f"{job.origin}: [on.{form.only_on}] is not used: there is no such cluster{advice}")


def unhonoured(workspace: Workspace, job: Job, placement: Placement) -> list[str]:
    """A sentence for each part of the description that will have no effect where the job goes."""
    if not (candidate := placement.candidate):
        return []
    cluster, form = candidate.target.cluster, job.forms[candidate.form]
    notes = [f"{name}: only a grid service acts on it" for name, _ in form.grid_attributes]
    if cluster.system == ARC:
        from jobferry.sites.arc import xrsl

        notes = xrsl.unhonoured(form)
    elif cluster.name in (*workspace.configured, LOCAL) and not workspace.service(cluster.name):
        notes += workspace.site(cluster.name).control.unhonoured(form.wishes)
    return [f"{cluster.name} cannot honour {note}." for note in notes]
