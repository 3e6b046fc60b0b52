"""Following an index to everything that it lists, with all servers asked side by side."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from queue import Empty, SimpleQueue

from jobferry.grid.identity import Identity
from jobferry.grid.indexes import Address
from jobferry.grid.ldap import Budget, silence
from jobferry.grid.names import Wanted
from jobferry.grid.record import Tell
from jobferry.grid.visit import Visit, visit
from jobferry.model.errors import ClusterError

MOST_SERVERS = 2000
DEEPEST_INDEX = 8
LARGEST_TOTAL_MB = 512
_MOST_AT_ONCE = 200  # macOS allows a process 256 open files.


class Crawl:
    """`unasked` gathers the clusters that were not wanted."""

    def __init__(self, identity: Identity, timeout_s: float, tell: Tell, wanted: Wanted) -> None:
        self._identity, self._timeout_s, self._tell, self._wanted = identity, timeout_s, tell, wanted
        self._budget = Budget(LARGEST_TOTAL_MB, "the directories together")
        # With a hundred threads decoding at once, the indexes' threads and ours would wait seconds for the
        # interpreter, and the last GRISes' deadlines would begin that much later. So GRISes take turns.
        self._turn = threading.Lock()
        self._depths: dict[object, int] = {}
        self._waiting: deque[Address] = deque()
        self._deadlines: dict[Address, float] = {}  # Of those being asked, the earliest first.
        self._answers: SimpleQueue[Visit | Exception] = SimpleQueue()
        self.unasked: list[Address] = []

    def visits(self, index: Address) -> Iterator[Visit]:
        """As they end, so that they can be read while silent servers are waited for."""
        self._depths[index.key] = 0
        self._waiting.append(index)
        while self._waiting or self._deadlines:
            self._start_waiting()
            answer = self._next_answer()
            if self._deadlines.pop(answer.address, None) is not None:
                self._follow(answer)
                yield answer

    def _start_waiting(self) -> None:
        if not (room := min(len(self._waiting), _MOST_AT_ONCE - len(self._deadlines))):
            return
        with self._turn:
            for address in [self._waiting.popleft() for _ in range(room)]:
                self._deadlines[address] = time.monotonic() + self._timeout_s
                # Nothing can interrupt a name look-up, so its thread must not keep the program from ending.
                threading.Thread(target=self._ask, args=(address,), daemon=True).start()

    def _ask(self, address: Address) -> None:
        turn = self._turn if address.is_gris else threading.Lock()
        try:
            self._answers.put(visit(address, self._identity, self._timeout_s, self._budget, turn))
        except ClusterError as error:
            self._answers.put(Visit(address, error=str(error)))
        except Exception as bug:
            self._answers.put(bug)

    def _next_answer(self) -> Visit:
        address, deadline = next(iter(self._deadlines.items()))
        try:
            answer = self._answers.get(timeout=max(0, deadline - time.monotonic()))
        except Empty:
            return Visit(address, error=silence(self._timeout_s))
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _follow(self, answer: Visit) -> None:
        depth = self._depths[answer.address.key] + 1
        for address in answer.registrants:
            if address.key in self._depths:
                continue
            if (name := address.cluster_name) and not self._wanted((name, address.host.name)):
                self.unasked.append(address)
            elif depth > DEEPEST_INDEX:
                self._tell(f"{answer.address}: its list is left out: indexes may nest only {DEEPEST_INDEX} deep")
                return
            elif len(self._depths) >= MOST_SERVERS:
                self._tell(
                    f"{answer.address}: the rest of its list is left out: at most {MOST_SERVERS} servers are asked"
                )
                return
            else:
                self._depths[address.key] = depth
                self._waiting.append(address)
