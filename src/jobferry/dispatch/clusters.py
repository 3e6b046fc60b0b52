"""Adding, removing and trying out clusters."""

import re
import tempfile
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, structs

from jobferry import folders
from jobferry.batch.table import SYSTEMS
from jobferry.describe.read import describe
from jobferry.dispatch.following.steering import cancel
from jobferry.dispatch.following.waiting import follow
from jobferry.dispatch.results.cleaning import clean
from jobferry.dispatch.results.fetching import fetch
from jobferry.dispatch.sending.submitting import submit
from jobferry.dispatch.workspace import Selection, Workspace
from jobferry.journal.jobs import JobRecord, count_live_on, count_unfetched_on
from jobferry.model.cluster import Cluster
from jobferry.model.errors import ClusterError, InputError, JobferryError, NoPlaceError
from jobferry.model.job import Attribute, Condition
from jobferry.model.states import State
from jobferry.model.sweep import Sweep
from jobferry.model.units import counted, format_duration
from jobferry.sites import registry
from jobferry.sites.settings import ARC, ClusterSettings
from jobferry.sites.site import Site, UnknownQueueError
from jobferry.sites.ssh import NEEDS_LOGIN

_ADVICE = (
    (r"set-up failed", "mend setup, or that environment's commands"),
    (r"Could not resolve|Connection refused|timed out|No route", "check that plain `ssh` reaches it"),
    (r"[Aa]ccount|not authorised", "set account to one of yours, or queues to those you may use"),
    (r"qos|QOS", "set qos to one that you may use"),
    (r"work folder|workdir|before it could start", "set workdir to a folder that you and the compute nodes can write"),
    (r"No such file|not found", "set bin_path to the folder of the batch commands"),
    (r"refused it", "add what the site demands to directives"),
)


def add_cluster(workspace: Workspace, name: str, given: registry.Entry, may_prompt: bool = False) -> Cluster:
    """Nothing is written unless the cluster answers."""
    path = folders.clusters_file()
    if name in workspace.configured:
        raise InputError(f"'{name}' is in {path} already; edit it there, or remove it first")
    try:
        entry = (
            {"system": ARC} | given
            if "url" in given
            else _probe(Site(registry.settings_from(name, given, path)), given, may_prompt)
        )
        workspace.configured[name] = registry.settings_from(name, entry, path)
        cluster = workspace.reach(name).survey().cluster
    except UnknownQueueError as error:
        raise InputError(f"{name} {error}", "--queue") from None
    except ClusterError as error:
        # `clusters login` knows only clusters that were added.
        problem = re.sub(r"run: jobferry clusters login .*", "run this command on a terminal", str(error))
        raise ClusterError(f"{name} was not added: {problem}") from None
    if not cluster.shares_files and (system := SYSTEMS.get(cluster.system)):
        entry["shared_files"] = False
        workspace.tell(
            f"{name} shares no file system with its machines, so {system.title} will transfer the jobs' files."
        )
    registry.store_entry(path, name, entry)
    return cluster


def _probe(site: Site, given: registry.Entry, may_prompt: bool) -> registry.Entry:
    try:
        return registry.discover(site, given)
    except ClusterError as error:
        if not (site.ssh and may_prompt and str(error).startswith(NEEDS_LOGIN)):
            raise
    site.ssh.login()
    return registry.discover(site, given)


def remove_cluster(workspace: Workspace, name: str, force: bool = False) -> None:
    workspace.require_known(name)
    if name not in workspace.configured:
        raise InputError(f"'{name}' is built in, and cannot be removed")
    if not force and (live := count_live_on(workspace.journal, name)):
        raise JobferryError(
            f"{name} has {counted(live, 'job')} of yours not known to have ended; wait, cancel or --force"
        )
    registry.delete_entry(folders.clusters_file(), name)
    if unfetched := count_unfetched_on(workspace.journal, name):
        workspace.tell(f"The results of {counted(unfetched, 'job')} are still on {name}; add it again to fetch them.")
    if isinstance(site := workspace.reach(name), Site) and site.ssh:
        site.ssh.logout()


class Finding(Struct):
    cluster: str
    check: str
    passed: bool
    detail: str
    advice: str | None = None


def _failure(cluster: str, check: str, detail: str) -> Finding:
    advice = next((advice for pattern, advice in _ADVICE if re.search(pattern, detail)), None)
    return Finding(cluster, check, False, detail, advice and f"{advice} (in {folders.clusters_file()})")


def try_cluster(workspace: Workspace, name: str, timeout_s: int) -> Iterator[Finding]:
    """Runs a small real job, and one more in each named environment. It leaves nothing behind."""
    site = workspace.reach(name)
    try:
        cluster = site.survey().cluster
    except ClusterError as error:
        yield _failure(name, "connection", str(error))
        return
    yield Finding(name, "connection", True, f"{cluster.middleware[0]}, {counted(len(cluster.queues), 'queue')}")
    with tempfile.TemporaryDirectory(prefix="jobferry-test-") as folder:
        try:
            yield from _try_jobs(workspace, site.settings, Path(folder), timeout_s)
        except NoPlaceError as error:
            yield _failure(name, "job", str(error).removesuffix("\nNothing was sent."))


def _try_jobs(workspace: Workspace, site: ClusterSettings, folder: Path, timeout_s: int) -> Iterator[Finding]:
    (folder / "there").write_text(folder.name)
    flags = {
        "command": ["cp", "there", "back"],
        "inputs": "there",
        "outputs": "back",
        "time": "1m",
        "cluster": site.name,
    }
    description = describe([], flags, folder)
    [plain] = description.jobs
    jobs = [structs.replace(plain, name="job", reruns=0)] + [
        structs.replace(
            plain,
            name=f"environment {name}",
            reruns=0,
            requires=(*plain.requires, Condition(Attribute.ENVIRONMENT, "=", name)),
        )
        for name in site.environments
    ]
    description.sweeps = [Sweep(job, first=number) for number, job in enumerate(jobs, 1)]
    selection = Selection(submit(workspace, description).submission)
    try:
        deque(follow(workspace, [selection], timeout_s), maxlen=0)
        problems = {arrival.id: arrival.problem for arrival in fetch(workspace, [selection], folder)}
        for record in workspace.records([selection]):
            check = workspace.name_of(record)
            back = folder / str(record.submission) / str(record.number) / "back"
            if record.state == State.SUCCEEDED and back.is_file() and back.read_text() == folder.name:
                detail = f"ran in {record.queue} on {record.host}; its files went there and back"
                yield Finding(site.name, check, True, detail)
            else:
                yield _failure(site.name, check, problems.get(record.id) or _trouble(record, timeout_s))
    finally:
        if cancel(workspace, [selection]):
            clean(workspace, selection, force=True)


def _trouble(record: JobRecord, timeout_s: int) -> str:
    if record.final:
        return record.detail or "its output came back wrong"
    reason = f" ({record.detail or record.reason})" if record.detail or record.reason else ""
    return f"still {record.state} after {format_duration(timeout_s)}{reason}; if the cluster is busy, raise --timeout"
