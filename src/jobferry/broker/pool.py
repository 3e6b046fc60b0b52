"""The nodes that some queues share, with their backlog and what the broker has booked on them."""

from collections.abc import Sequence
from functools import cached_property, partial

from jobferry.broker.backlog import Backlog, backlog_of
from jobferry.broker.supply import Supply
from jobferry.model.cluster import Cap, Cluster, Node, Queue, Resource


class Pool:
    """`caps` are all of the cluster's. Nothing is worked out until it is asked for."""

    def __init__(
        self, cluster: Cluster, queue: Queue, nodes: Sequence[Node], caps: Sequence[tuple[Cap, Supply]]
    ) -> None:
        self._cluster, self._queue, self._nodes, self.caps = cluster, queue, nodes, caps

    @cached_property
    def backlog(self) -> Backlog | None:
        return backlog_of(self._cluster, self._queue, self._nodes, self._shares())

    def _shares(self) -> dict[str, float]:
        shares = {self._queue.name: 1.0}
        if self._queue.nodes and len(self._cluster.queues) > 1:
            own = set(self._queue.nodes)
            for other in self._cluster.queues:
                if other.nodes and (common := len(own.intersection(other.nodes))):
                    shares[other.name] = common / len(other.nodes)
        return shares

    @cached_property
    def supplies(self) -> dict[Resource, Supply]:
        """Empty without a backlog. A job that waits for a cap, a GPU or memory keeps no one from the CPUs."""
        supplies: dict[Resource, Supply] = {}
        loads = self.backlog.loads if self.backlog else {}
        for name in loads:
            earlier = [*(supply for _, supply in self.caps), *supplies.values()]
            supplies[name] = Supply(partial(loads.__getitem__, name), earlier)
        return supplies

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        """Of the user's jobs whose turn is played, by batch id."""
        places: dict[str, list[int]] = {}
        jobs = self._cluster.jobs or ()
        for *_, place in self.supplies["cpus"].load.queue:
            if batch_id := jobs[place].batch_id:
                places.setdefault(batch_id, []).append(place)
        return places

    def start_s(self, batch_id: str) -> float | None:
        """Of that batch job's first member, as pictured. Only of a pool with a backlog, as is `latest_start_s`."""
        starts = self.supplies["cpus"].as_pictured.starts
        return min((starts[place] for place in self._places.get(batch_id, ())), default=None)

    def latest_start_s(self, batch_id: str) -> float | None:
        """By the limits of the running jobs, if nothing waits before it for anything that it needs."""
        if not (places := self._places.get(batch_id)):
            return None
        loads = [supply.load for supply in (*(supply for _, supply in self.caps), *self.supplies.values())]
        needed = [load for load in loads if any(job[3] == places[0] for job in load.queue)]
        if any(load.queue[0][3] != places[0] for load in needed):
            return None
        return max(filter(None, (load.latest_start_s() for load in needed)), default=None)
