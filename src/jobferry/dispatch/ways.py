"""The ways of reaching a cluster, as the steps of dispatch see them. Each is imported when it is first used."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

from jobferry.journal.answers import Answer
from jobferry.journal.jobs import JobRecord
from jobferry.journal.parcels import Parcel
from jobferry.journal.submissions import Submission
from jobferry.sites.settings import TRANSFERRING

if TYPE_CHECKING:
    from jobferry.dispatch.following.evidence import Watched
    from jobferry.dispatch.placing.groups import Member
    from jobferry.dispatch.placing.planning import Planner
    from jobferry.dispatch.results.delivery import Choice, Delivery
    from jobferry.dispatch.sending.shipment import Load
    from jobferry.dispatch.workspace import Workspace
    from jobferry.sites.site import Survey


class Carrying(Protocol):
    """Takes one submission's parcels to one cluster."""

    name: str

    @property
    def sent_bytes(self) -> int | None: ...

    def arrays(self, members: "list[Member]") -> "Iterator[Load]": ...

    def upload(self, shipment: "list[Load]") -> None: ...

    def submit(self, shipment: "list[Load]") -> None: ...


class Inquiring(Protocol):
    """Gives each watched parcel its sighting."""

    problem: str | None
    new_answer: Answer | None

    def run(self) -> None: ...


class Way(Protocol):
    """`fetch` and `remove` touch no journal, so each cluster's can run in a thread of its own."""

    keeps_inputs: bool

    def carrier(self, survey: "Survey", submission: Submission, planner: "Planner") -> Carrying: ...

    def inquiry(self, watched: "list[Watched]", ask_scheduler: bool) -> Inquiring: ...

    def fetch(self, deliveries: "list[Delivery]", choice: "Choice", on_bytes: Callable[[int], None]) -> None: ...

    def read_logs(self, record: JobRecord, parcel: Parcel, offsets: dict[str, int]) -> Iterator[tuple[str, bytes]]:
        """Pairs of a stream's name and its next bytes, for the streams in `offsets`, from there on."""

    def read_tails(
        self, jobs: Sequence[tuple[JobRecord, Parcel]], streams: Sequence[str], most_bytes: int
    ) -> list[bytes]:
        """The end of each stream of the first job, then of the second, and so on."""

    def remains(self, parcel: Parcel, job: int | None) -> list[str]:
        """What one job, or with None the whole submission, left there: names for `remove`."""

    def remove(self, names: Sequence[str]) -> None: ...


def way_to(workspace: "Workspace", name: str) -> Way:
    """For a cluster that is no longer configured, its steps raise ClusterError."""
    if service := workspace.service(name):
        from jobferry.dispatch.arc.way import ArcWay

        return ArcWay(workspace, service)
    if (settings := workspace.configured.get(name)) and settings.system in TRANSFERRING:
        from jobferry.dispatch.condor.way import CondorWay

        return CondorWay(workspace, name)
    from jobferry.dispatch.shell_way import ShellWay

    return ShellWay(workspace, name)
