from jobferry.batch.answers import outputs, whole_number
from jobferry.model.cluster import BatchJob, Cluster, Node, Queue


def survey(shell, access):
    hosts, listing = outputs(shell, [["glstat", "hosts"], ["glstat", "jobs"]])
    jobs = tuple(BatchJob("all.q", running=True) for _ in listing.splitlines())
    name, slots = hosts.split()
    cpus = whole_number("glstat", slots)
    node = Node(name, cpus, cpus - len(jobs))
    queue = Queue("all.q", queued=0, running=len(jobs), cpus=cpus, free_cpus=node.free_cpus, nodes=(name,))
    return Cluster(access.name, "gridlet", "1.0", (queue,), (node,), jobs)
