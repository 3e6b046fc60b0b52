"""The REST interface of one ARC computing element. A call that fails as a whole raises ClusterError."""

import json
import os
import queue
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, TypeVar
from urllib.parse import quote

from msgspec import structs

from jobferry.batch.base import Phase, Refusal
from jobferry.model.errors import ClusterError
from jobferry.sites.arc import replies
from jobferry.sites.arc.connection import BLOCK_BYTES, CONNECTIONS, Body, Connection, StatusError, UnansweredError
from jobferry.sites.arc.credentials import Credential, Proxy
from jobferry.sites.arc.delegation import delegated_chain
from jobferry.sites.arc.launcher import REPORT, is_inner, parse_report
from jobferry.sites.arc.replies import Details, Receipt, Status, is_id, members
from jobferry.sites.site import side_by_side

T = TypeVar("T")
R = TypeVar("R")

DEFAULT_DEADLINE_S = 60
_JOBS_PER_SUBMISSION = 100
_IDS_PER_REQUEST = 1000  # A-REX reads no more than 1 MB of them.
_DEEPEST_FOLDER = 64


def for_each(items: Sequence[T], work: Callable[[T], R]) -> list[R | ClusterError]:
    """Run as many calls side by side as a client has connections. The results are in the order of the items."""
    waiting, results = queue.SimpleQueue[int](), dict[int, R | ClusterError]()
    for index in range(len(items)):
        waiting.put(index)

    def serve(_: int) -> None:
        while True:
            try:
                index = waiting.get_nowait()
            except queue.Empty:
                return
            try:
                results[index] = work(items[index])
            except ClusterError as error:
                results[index] = error

    side_by_side(range(min(CONNECTIONS, len(items))), serve)
    return [results[index] for index in range(len(items))]


class Client:
    """Any number of threads may share it. `url` is HOST[:PORT] or https://HOST[:PORT][/arex]."""

    def __init__(
        self, url: str, credential: Credential, trust: Path | None = None, deadline_s: float = DEFAULT_DEADLINE_S
    ) -> None:
        self._credential = credential
        self._connection = Connection(url, credential, trust, deadline_s)
        self.host = self._connection.host

    def close(self) -> None:
        self._connection.close()

    def info(self) -> dict[str, Any]:
        """The GLUE 2 tree. Every value is text, and a list of one is written as its member."""
        if tree := self._tree("GET", "info"):
            return tree
        raise ClusterError(f"{self.host} has published no information yet")

    def delegate(self) -> str:
        """One delegation serves any number of jobs, until the user's proxy ends."""
        if not isinstance(self._credential, Proxy):
            raise ClusterError("the job's transfers need a delegated proxy, and a bearer token cannot make one")
        request = self._connection.ask("POST", "delegations?action=new", Body.of(b"", "text/plain"))
        if not is_id(delegation := request.location.rpartition("/")[2]):
            raise ClusterError(f"{self.host} gave the delegation no usable id")
        chain = delegated_chain(request.content, self._credential)
        self._connection.ask("PUT", f"delegations/{delegation}", Body.of(chain, "application/x-pem-file"))
        return delegation

    def submit(self, descriptions: Sequence[str]) -> list[Receipt]:
        """One receipt for each job, in order. It never raises, as some jobs may have been taken."""
        receipts: list[Receipt] = []
        for batch in _batches(descriptions, _JOBS_PER_SUBMISSION):
            try:
                receipts += self._submit(batch)
            except ClusterError as error:
                refusal = Refusal.UNCERTAIN if isinstance(error, UnansweredError) else Refusal.NOT_NOW
                receipts += [Receipt(None, refusal, str(error))] * len(batch)
                return receipts + [Receipt(None, Refusal.NOT_NOW, str(error))] * (len(descriptions) - len(receipts))
        return receipts

    def _submit(self, batch: Sequence[str]) -> list[Receipt]:
        text = batch[0] if len(batch) == 1 else "+" + "".join(f"({description})" for description in batch)
        try:
            tree = self._tree("POST", "jobs?action=new", Body.of(os.fsencode(text), "application/rsl"))
        except StatusError as error:
            if error.status in (502, 504):  # From a gateway, which may have passed the request on.
                raise UnansweredError(str(error)) from None
            if error.status == 500 and "pars" in error.reason and len(batch) > 1:
                # One description that cannot be parsed fails them all, before any job is made.
                return self.submit(batch[: len(batch) // 2]) + self.submit(batch[len(batch) // 2 :])
            if error.status == 503:
                raise
            return [replies.refused(str(error))] * len(batch)
        if len(rows := members(tree, "job", dict)) != len(batch):
            raise UnansweredError(f"{self.host} answered for {len(rows)} jobs of {len(batch)}")
        return [*map(replies.receipt_from, rows)]

    def job_ids(self) -> list[str]:
        """All of this user's jobs there."""
        return list(self._listed("jobs"))

    def find(self, token: str, known: Collection[str] = ()) -> dict[str, str]:
        """Names by id, of the jobs whose name holds the token. Each job that is not `known` costs a request."""
        others = [job for job in self.job_ids() if job not in known]
        names = dict(zip(others, _all(for_each(others, self._name)), strict=True))
        return {job: name for job, name in names.items() if token in name}

    def status(self, ids: Sequence[str]) -> dict[str, Status]:
        """A job is left out only if the server says that it has no such job."""
        # action=status repeats what the information provider last saw, minutes ago; a filtered listing is live.
        live = self._listed("jobs?state=" + ",".join(replies.STATES)) if ids else {}
        unclear = [job for job in ids if live.get(job) in (None, "RUNNING")]
        published = self._act("status", unclear)
        absent = {job for job, row in published.items() if _code(row) == "404" and job not in live}
        return {
            job: replies.status_from(live.get(job), str(published.get(job, {}).get("state", "")))
            for job in ids
            if job not in absent
        }

    def details(self, ids: Sequence[str]) -> dict[str, Details]:
        """As `status`, at two to four more requests for each job. Nothing here waits for the information provider."""
        statuses = list(self.status(ids).items())
        found = _all(for_each(statuses, lambda pair: self._details(*pair)))
        return {job: details for (job, _), details in zip(statuses, found, strict=True)}

    def _details(self, job: str, status: Status) -> Details:
        report = parse_report(self._optional(_session(job, REPORT)))
        failed = status.phase is Phase.ENDED and status.state != "FINISHED"
        errors = self.diagnosis(job, "failed").decode(errors="replace") if failed else ""
        if status.phase is Phase.ENDED and not report.host:
            # A job that is stopped on a node's scratch disk leaves its report there.
            report = structs.replace(report, host=replies.setting_in(self.diagnosis(job, "diag"), "nodename"))
        ending = replies.ending_from(status, errors, report)
        return Details(status, self._name(job), ending, replies.one_line(errors), report)

    def diagnosis(self, job: str, name: str) -> bytes:
        """One of A-REX's own records, such as errors, diag or failed, which `gmlog` asks for; empty if it has none."""
        return self._optional(f"jobs/{quote(job, safe='')}/diagnose/{name}")

    def upload(self, job: str, name: str, file: IO[bytes], size: int) -> None:
        """After UnansweredError the file may have arrived. It is safe to send the same bytes again."""
        self._connection.ask("PUT", _session(job, name), Body(_blocks(file, size, name), size))

    def files(self, job: str, folder: str = "") -> list[str] | None:
        """Paths from the top of the session folder; None if it is gone. A-REX lists no symbolic links."""
        try:
            tree = self._tree("GET", _session(job, folder))
        except StatusError as error:
            if error.status == 404:
                return None
            raise
        if folder.count("/") >= _DEEPEST_FOLDER:
            raise ClusterError(f"the job's folders are nested more than {_DEEPEST_FOLDER} deep")
        files, folders = (
            [f"{folder}/{name}".lstrip("/") for name in members(tree, kind, str) if "/" not in name and is_inner(name)]
            for kind in ("file", "dir")
        )
        return sorted(files + [name for inner in folders for name in self.files(job, inner) or ()])

    def download(self, job: str, name: str, offset: int = 0) -> Iterator[bytes]:
        """The blocks from `offset` on. A file that is not there raises StatusError, with the status 404."""
        headers = {"Range": f"bytes={offset}-"} if offset else {}
        try:
            with self._connection.open("GET", _session(job, name), headers=headers) as response:
                unwanted = 0 if "Content-Range" in response.headers else offset
                for block in response.stream(BLOCK_BYTES):
                    if len(block) > unwanted:
                        yield block[unwanted:]
                    unwanted = max(0, unwanted - len(block))
        except StatusError as error:
            if error.status != 416:  # Nothing lies beyond the offset.
                raise

    def kill(self, ids: Sequence[str]) -> dict[str, str]:
        """Complaints by id. It only asks: the job has stopped when its status says so."""
        return self._order("kill", ids)

    def clean(self, ids: Sequence[str]) -> dict[str, str]:
        """Complaints by id. The jobs and their files vanish some time later."""
        return self._order("clean", ids)

    def _order(self, action: str, ids: Sequence[str]) -> dict[str, str]:
        rows = self._act(action, ids)
        failed = (job for job in ids if _code(rows.get(job, {})) not in ("200", "202", "404"))
        return {job: replies.one_line(str(rows.get(job, {}).get("reason", "no answer"))) for job in failed}

    def _act(self, action: str, ids: Sequence[str]) -> dict[str, dict[str, Any]]:
        rows: dict[str, dict[str, Any]] = {}
        for batch in _batches(ids, _IDS_PER_REQUEST):
            body = Body.of(json.dumps({"job": [{"id": job} for job in batch]}).encode(), "application/json")
            tree = self._tree("POST", f"jobs?action={action}", body)
            rows |= {str(row.get("id")): row for row in members(tree, "job", dict)}
        return rows

    def _listed(self, path: str) -> dict[str, str | None]:
        rows = members(self._tree("GET", path), "job", dict)
        return {row["id"]: str(row.get("state", "")) or None for row in rows if is_id(row.get("id"))}

    def _name(self, job: str) -> str:
        return replies.setting_in(self.diagnosis(job, "local"), "jobname") or ""

    def _optional(self, path: str) -> bytes:
        try:
            return self._connection.ask("GET", path).content
        except StatusError as error:
            if error.status == 404:
                return b""
            raise

    def _tree(self, method: str, path: str, body: Body | None = None) -> dict[str, Any]:
        try:
            return replies.decode(self._connection.ask(method, path, body).content)
        except (ValueError, RecursionError):
            raise UnansweredError(f"the answer from {self.host} is not the JSON of an ARC service") from None


def _session(job: str, name: str) -> str:
    return f"jobs/{quote(job, safe='')}/session/{quote(os.fsencode(name))}"


def _code(row: dict[str, Any]) -> str:
    return str(row.get("status-code"))


def _batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def _all(results: list[R | ClusterError]) -> Iterator[R]:
    for result in results:
        if isinstance(result, ClusterError):
            raise result
        yield result


def _blocks(file: IO[bytes], size: int, name: str) -> Iterator[bytes]:
    while size:
        if not (block := file.read(min(size, BLOCK_BYTES))):
            raise ClusterError(f"the input '{name}' has become shorter")
        size -= len(block)
        yield block
