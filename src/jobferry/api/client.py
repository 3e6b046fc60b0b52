"""Planning and submitting work, and finding it again."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from jobferry.api.connection import Connection
from jobferry.api.jobs import Jobs, Submission
from jobferry.dispatch.workspace import Selection
from jobferry.journal.files import load_catalogue

if TYPE_CHECKING:
    from jobferry.api.plans import Plan
    from jobferry.api.work import PathLike, Work
    from jobferry.broker.policies import Policy
    from jobferry.describe.read import Description
    from jobferry.model.cluster import Cluster
    from jobferry.model.replicas import Entry


class Client:
    """`tell` takes messages, which otherwise go to the logger "jobferry"; `progress`, lines that replace each other.

    It reads clusters.toml once. It and the objects that it returns may be used from any thread.
    """

    def __init__(
        self, tell: Callable[[str], None] | None = None, progress: Callable[[str], None] | None = None
    ) -> None:
        self.connection = Connection(tell, progress)

    def _description(self, work: "Work | Iterable[Work]", policy: "str | Policy | None") -> "Description":
        from jobferry.api.work import joined
        from jobferry.dispatch.placing.own_policies import register

        description = joined(work)
        name = policy if policy is None or isinstance(policy, str) else register(policy)
        return structs.replace(description, policy=name or description.policy)

    def plan(
        self,
        work: "Work | Iterable[Work]",
        policy: "str | Policy | None" = None,
        explain: bool = False,
        picture: "PathLike | None" = None,
    ) -> "Plan":
        """Where each job would go. `picture` is a saved one, in place of the clusters. Nothing is sent."""
        from jobferry.api.plans import Plan
        from jobferry.dispatch.placing.pictures import read_picture
        from jobferry.dispatch.sending import submitting

        description = self._description(work, policy)
        with self.connection.working() as workspace:
            clusters = read_picture(workspace, Path(picture), description.search) if picture else None
            return Plan(submitting.plan(workspace, description, explain, clusters))

    def submit(self, work: "Work | Iterable[Work]", policy: "str | Policy | None" = None) -> Submission:
        """Places the jobs and sends them. InputError and NoPlaceError mean that nothing was sent."""
        from jobferry.dispatch.sending import submitting

        with self.connection.working() as workspace:
            submitted = submitting.submit(workspace, self._description(work, policy))
        return Submission(self.connection, Selection(submitted.submission), submitted.sent_bytes)

    def reopen(self, id: str | int, policy: "Policy | None" = None) -> Submission:
        """A submission such as 7, or one job such as "7.42". If a function placed it, give that again."""
        [selection] = self.select(id).selections
        if policy:
            from jobferry.dispatch.placing.own_policies import register_again

            register_again(selection.submission.policy, policy)
        return Submission(self.connection, selection)

    def select(self, *ids: str | int) -> Jobs:
        """Any submissions and jobs together."""
        with self.connection.working() as workspace:
            # A float is refused, since 7.10 would be taken for 7.1.
            written = (f"{each!r} (a float)" if isinstance(each, float) else str(each) for each in ids)
            return Jobs(self.connection, workspace.select(written))

    def everything(self) -> Jobs:
        """All submissions that are not cleaned."""
        with self.connection.working() as workspace:
            return Jobs(self.connection, workspace.everything())

    def submissions(self) -> list[Submission]:
        """Those that are not cleaned, oldest first."""
        with self.connection.working() as workspace:
            return [Submission(self.connection, selection) for selection in workspace.everything()]

    def clusters(self, giis: Iterable[str] = ()) -> "list[Cluster]":
        """The configured clusters, or those that an index lists, with their queues, nodes and jobs."""
        from jobferry.dispatch.placing.planning import list_clusters

        with self.connection.working() as workspace:
            return list_clusters(workspace, [giis] if isinstance(giis, str) else list(giis))

    def replicas(self) -> "list[Entry]":
        """The entries of the replica catalogue."""
        with self.connection.working() as workspace:
            return list(load_catalogue(workspace.journal).values())

    def add_replicas(self, name: str, place: str, *more: str, size_bytes: int | None = None) -> "Entry":
        """Says where the data lies: CLUSTER:PATH or a URL. Jobs then take it as rc:NAME. By default it is measured."""
        from jobferry.dispatch.inputs.catalogue import add_replicas

        with self.connection.working() as workspace:
            return add_replicas(workspace, name, [place, *more], size_bytes)

    def remove_replicas(self, name: str, *places: str) -> None:
        """Forgets some replicas or, with no places, the entry. The data stays."""
        from jobferry.dispatch.inputs.catalogue import remove_replicas

        with self.connection.working() as workspace:
            remove_replicas(workspace, name, places)


def plan(work: "Work | Iterable[Work]", policy: "str | Policy | None" = None) -> "Plan":
    """Where each job would go, and why. Nothing is sent."""
    return Client().plan(work, policy)


def submit(work: "Work | Iterable[Work]", policy: "str | Policy | None" = None) -> Submission:
    """Places the jobs and sends them. InputError and NoPlaceError mean that nothing was sent."""
    return Client().submit(work, policy)


def reopen(id: str | int, policy: "Policy | None" = None) -> Submission:
    """A submission such as 7, from any process. If a function placed it, give that again."""
    return Client().reopen(id, policy)
