"""What became of one job, by the event log that HTCondor writes on the access point."""

import re

from msgspec import Struct

from jobferry.batch.base import Ending
from jobferry.batch.condor.control import policy_ending
from jobferry.batch.condor.submit import WANTED_HOLDS

TAKEN_BACK, CLEARED = "taken back by jobferry", "cleared by jobferry"

_EXECUTING, _TERMINATED, _ABORTED, _HELD, _RELEASED, _TRANSFER = 1, 5, 9, 12, 13, 40
_SET_BACK = {4: "evicted", 7: "its shadow failed", 24: "its machine was lost"}
_EVENT = re.compile(r"(\d{3}) \((\d{1,18})\.\d+\.\d+\) [^\t]*\t?(.*)")
_HOST = (re.compile(r"SlotName: \S*@([\w.-]+)"), re.compile(r"alias=([\w.-]+)"), re.compile(r"<\[?([\w.:-]+?)\]?:\d+"))


class Story(Struct):
    batch_id: str | None = None
    host: str | None = None  # Set once it was executing.
    supplied: bool = False  # Its inputs arrived and nothing held it, so it may have started though that is not logged.
    held: bool = False
    spent: bool = False  # It can never run from here on, and only waits to be removed.
    left: bool = False  # It has left the queue.
    ending: Ending | None = None
    reason: str = ""

    @property
    def may_have_started(self) -> bool:
        return self.host is not None or self.supplied

    def add(self, event: str) -> None:
        """An event is its lines joined by tabs."""
        if self.left or not (parts := _EVENT.fullmatch(event)):
            return
        code, details = int(parts[1]), [line.strip() for line in parts[3].split("\t") if line.strip()] or [""]
        self.batch_id = str(int(parts[2]))
        if code == _EXECUTING:
            self.host = next((found[1] for pattern in _HOST if (found := pattern.search(event))), "unknown")
        elif code == _TRANSFER:
            self.supplied |= "Finished transferring input" in event
        elif code == _HELD:
            self._hold(details)
        elif code == _RELEASED and not self.spent:
            self.held, self.reason = False, ""
        elif code in _SET_BACK:
            self.spent, self.reason = True, self.reason or _SET_BACK[code]
        elif code == _TERMINATED:
            self.left = True
            self.ending = Ending.COMPLETED if "(return value 0)" in event else Ending.INTERRUPTED
        elif code == _ABORTED:
            self._abort(details[0])

    def _hold(self, details: list[str]) -> None:
        code = next((int(found[1]) for line in details if (found := re.match(r"Code (\d{1,18}) ", line))), None)
        self.held, self.reason = True, f"held: {details[0] or 'no reason given'}"
        if code not in WANTED_HOLDS:
            self.supplied, self.spent = False, True
        self.spent |= self.may_have_started
        if self.may_have_started:
            self.ending = policy_ending(code, self.reason)

    def _abort(self, reason: str) -> None:
        self.left = True
        if TAKEN_BACK in reason or CLEARED in reason:
            return
        if "(by user " in reason and self.ending not in (Ending.MEMORY, Ending.TIMEOUT):
            self.ending = Ending.CANCELLED
        elif not self.spent or not (self.held or "PeriodicRemove" in reason):
            self.ending, self.reason = policy_ending(None, reason), reason
