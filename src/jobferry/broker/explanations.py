"""Putting the broker's verdicts into words."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from jobferry.broker.rejection import PASSING_REASONS, Reason, Rejection
from jobferry.model.cluster import Cluster
from jobferry.model.units import HOUR, MINUTE, counted, format_bytes, format_duration

_NOT_ASKED_FOR = frozenset({Reason.CLUSTER, Reason.QUEUE})


class Verdict(Struct, frozen=True):
    """One queue's answer to one job. It fits if there are no rejections."""

    cluster: str
    queue: str
    rejections: tuple[Rejection, ...]
    free_cpus: int | None = None
    queued: int | None = None
    cpus: int | None = None
    download_bytes: int | None = None
    expected_wait_s: int | None = None
    basis: str = ""

    @property
    def label(self) -> str:
        return f"{self.cluster}/{self.queue}"

    @property
    def text(self) -> str:
        if self.rejections:
            return ", and ".join(rejection.detail for rejection in self.rejections)
        size = f" on {counted(self.cpus, 'CPU')}" if self.cpus else ""
        download = f", {format_bytes(self.download_bytes)} to download" if self.download_bytes else ""
        wait = "" if self.expected_wait_s is None else f"; {wait_in_words(self.expected_wait_s, self.basis)}"
        return f"fits: {counted(self.free_cpus or 0, 'free CPU')}, {self.queued} queued{size}{download}{wait}"


def wait_in_words(wait_s: float, basis: str) -> str:
    """No more exactly than a forecast deserves."""
    unit = HOUR if wait_s >= 6 * HOUR else MINUTE if wait_s >= 2 * MINUTE else 1
    rounded = round(wait_s / unit) * unit
    return f"{f'a wait of about {format_duration(rounded)}' if rounded else 'no wait'} expected, from {basis}"


def distance(rejections: Sequence[Rejection]) -> tuple[float, ...]:
    """Orders misses from the nearest."""
    reasons = [rejection.reason for rejection in rejections]
    lasting = [rejection for rejection in rejections if rejection.reason not in PASSING_REASONS]
    return (
        reasons != [Reason.FULL],
        reasons != [Reason.REFUSED],
        sum(reason in _NOT_ASKED_FOR for reason in reasons),
        Reason.NOT_AUTHORISED in reasons or Reason.OUT_OF_REACH in reasons,
        len(lasting),
        len(reasons),
        sum(rejection.shortfall for rejection in lasting),
    )


def waiting_helps(verdicts: Sequence[Verdict]) -> bool:
    return any(all(r.reason in PASSING_REASONS for r in verdict.rejections) for verdict in verdicts)


def explain_refusal(verdicts: Sequence[Verdict], silent: Sequence[Cluster]) -> str:
    """Counts each queue under its first reason, names the nearest miss, and says whether waiting helps."""
    lines = [f"0 of {counted(len(verdicts), 'queue')} fit"]
    if verdicts:
        counts = Counter(verdict.rejections[0].reason for verdict in verdicts)
        lines[0] += ": " + ", ".join(f"{count} {reason}" for reason, count in counts.most_common())
        nearest = min(verdicts, key=lambda verdict: distance(verdict.rejections))
        outlook = "waiting may help" if waiting_helps(verdicts) else "waiting will not help"
        lines.append(f"Nearest: {nearest.label} {nearest.text}; {outlook}")
        lines += [
            f"{verdict.label} {verdict.text}"
            for verdict in verdicts
            if verdict is not nearest and verdict.rejections[0].reason is Reason.REFUSED
        ]
    lines += [f"Not counted: {cluster.name}, which could not be asked ({cluster.error})" for cluster in silent]
    return "\n  ".join(f"{line}." for line in lines)
