"""One job's results on their way here, from any kind of cluster."""

import io
from collections.abc import Sequence
from typing import IO

from msgspec import Struct

from jobferry.dispatch.inputs.snapshots import Snapshots
from jobferry.dispatch.results import outputs
from jobferry.dispatch.results.destination import Destination
from jobferry.dispatch.results.outputs import Listing
from jobferry.journal.jobs import JobRecord
from jobferry.journal.parcels import Parcel
from jobferry.model.job import Job
from jobferry.model.patterns import covers
from jobferry.model.states import State

_DIAGNOSIS = ("id", "state", "cause", "exit_code", "cluster", "queue", "host", "runtime_s", "attempt")


class Choice(Struct, frozen=True):
    """What the user asked for."""

    only: Sequence[str] = ()
    everything: bool = False

    def selects(self, name: str) -> bool:
        return not self.only or any(covers(only if "/" in only else f"**/{only}", name) for only in self.only)


class Delivery(Struct, eq=False):
    """One job's results on their way. `problem` is set if they did not all arrive."""

    record: JobRecord
    job: Job
    parcel: Parcel
    snapshots: Snapshots
    destination: Destination
    problem: str | None = None

    @property
    def succeeded(self) -> bool:
        return self.record.state == State.SUCCEEDED

    def results_in(self, work: Listing, choice: Choice) -> list[str]:
        names = outputs.results_in(work, self.job, self.snapshots, self.succeeded, choice.everything)
        if self.succeeded and (lost := outputs.lost_output(names, self.job)):
            self.problem = f"its output {lost} is no longer on {self.record.cluster}"
        return names

    def name_for(self, stream: str, names: list[str]) -> str | None:
        """A file that the job itself called stdout keeps its name."""
        if getattr(self.job.streams, stream) == stream:
            return None
        return f"jobferry.{stream}" if outputs.has(names, stream) else stream

    def begin(self, choice: Choice) -> None:
        self.destination.drop_earlier_attempts()
        if self.job.log_folder and choice.selects(name := f"{self.job.log_folder}/diag"):
            facts = ((fact, getattr(self.record, fact)) for fact in _DIAGNOSIS)
            self.write(
                name, io.BytesIO("".join(f"{fact}={value}\n" for fact, value in facts if value is not None).encode())
            )

    def write(self, name: str, content: bytes | IO[bytes] | None, executable: bool = False) -> bytes | None:
        """One file that cannot be written does not stop the others. With no content, it is a folder.

        Content that is given as bytes may not be in its place before `settle`.
        """
        try:
            if isinstance(content, bytes):
                return self.destination.write_soon(name, content, executable)
            if content:
                return self.destination.write(name, content, executable)
            self.destination.make_folder(name)
        except TimeoutError:
            raise
        except RecursionError:
            self.problem = f"{name[:40]}... is nested too deeply to be written"
        except OSError as error:
            self.problem = f"cannot write {self.destination.folder}/{name}: {error.strerror}"
        return None

    def did_not_get(self, name: str) -> None:
        self.problem = self.problem or f"{name} did not arrive"

    def settle(self) -> None:
        try:
            self.destination.settle()
        except OSError as error:
            self.problem = f"cannot write in {self.destination.folder}: {error.strerror}"
