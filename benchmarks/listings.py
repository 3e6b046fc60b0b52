"""Made-up clusters, as each batch system's commands print them: for glue-ce, and for ARC's CEinfo.pl.

The shapes are those of tests/recordings, and of Slurm 22.05. Each function gives the output of each command line.
"""

from collections import Counter
from datetime import datetime, timedelta
from random import Random
from typing import NamedTuple

QUEUES = {"short": 60, "main": 720, "long": 4320, "himem": 1440}  # Their limits, in minutes.
JOBS_PER_NODE = 100
NOW = datetime(2027, 1, 2, 17, 14, 32)


class Job(NamedTuple):
    number: int
    user: str
    queue: str
    cpus: int
    limit_s: int
    node: str | None  # While it runs.
    elapsed_s: int


class Node(NamedTuple):
    name: str
    cpus: int
    memory_mb: int
    jobs: list[Job]

    @property
    def used(self):
        return sum(job.cpus for job in self.jobs)


class Site:
    """Single jobs of many users, with their own sizes and times. The first of them fill the nodes."""

    def __init__(self, count):
        random = Random(count)
        sizes = random.choices((16, 32, 64), k=1 + count // JOBS_PER_NODE)
        self.nodes = [Node(f"wn{n:04}", cpus, 4000 * cpus + random.randrange(50), []) for n, cpus in enumerate(sizes)]
        self.jobs, unfilled = [], list(self.nodes)
        for number in range(1000, 1000 + count):
            queue, cpus = random.choice(list(QUEUES)), random.choice((1, 1, 1, 2, 4, 8))
            limit_s = 60 * random.randint(1, QUEUES[queue])
            job = Job(number, f"user{random.randrange(200)}", queue, cpus, limit_s, None, 0)
            if unfilled and unfilled[-1].used + cpus > unfilled[-1].cpus:
                unfilled.pop()
            if unfilled:
                job = job._replace(node=unfilled[-1].name, elapsed_s=random.randrange(limit_s))
                unfilled[-1].jobs.append(job)
            self.jobs.append(job)
        self.running = Counter(job.queue for job in self.jobs if job.node)
        self.waiting = Counter(job.queue for job in self.jobs if not job.node)


def _lines(lines):
    return "".join(f"{line}\n" for line in lines)


def _hours(seconds):
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def _days(seconds):
    return f"{seconds // 86400}-{_hours(seconds % 86400)}".removeprefix("0-")


def slurm(site):
    total, used = sum(node.cpus for node in site.nodes), sum(node.used for node in site.nodes)
    cpus, names = f"{used}/{total - used}/0/{total}", f"wn[0000-{len(site.nodes) - 1:04}]"
    nodes = _lines(
        f"NodeName={node.name} Arch=x86_64 CoresPerSocket={node.cpus // 2} CPUAlloc={node.used} CPUEfctv={node.cpus} "
        f"CPUTot={node.cpus} CPULoad=8.62 Gres=(null) NodeAddr={node.name} NodeHostName={node.name} Version=22.05.8 "
        f"OS=Linux 6.1.0 #1 SMP RealMemory={node.memory_mb} AllocMem=0 Sockets=2 Boards=1 State=MIXED ThreadsPerCore=1 "
        f"TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A Partitions={','.join(QUEUES)} BootTime=2026-07-24T16:41:28 "
        f"CfgTRES=cpu={node.cpus},mem={node.memory_mb}M,billing={node.cpus} AllocTRES=cpu={node.used} CurrentWatts=0"
        for node in site.nodes
    )
    arc_partitions = "PartitionName=%P TotalCPUs=%C TotalNodes=%D MaxTime=%l DefTime=%L NodeNames=%N"
    arc_jobs = "JobId=%i TimeUsed=%M Partition=%P JobState=%T ReqNodes=%D ReqCPUs=%C TimeLimit=%l Name=%j NodeList=%N"
    return {
        "scontrol show config": "MaxJobCount = 500000\nSLURM_VERSION = 22.05.8\n",
        "scontrol -a -o show partition": _lines(
            f"PartitionName={name} MaxTime={_days(60 * minutes)} State=UP" for name, minutes in QUEUES.items()
        ),
        "scontrol -a -o -d show node": nodes,
        "squeue -a -h -r -o %P|%t|%C|%l|%M": _lines(
            f"{job.queue}|{'R' if job.node else 'PD'}|{job.cpus}|{_days(job.limit_s)}|{_days(job.elapsed_s)}"
            for job in site.jobs
        ),
        "scontrol show node --oneliner": nodes,
        "sinfo -a -h -o cpuinfo=%C": f"cpuinfo={cpus}\n",
        f"sinfo -a -h -o {arc_partitions}": _lines(
            f"PartitionName={name} TotalCPUs={cpus} TotalNodes={len(site.nodes)} MaxTime={_days(60 * minutes)} "
            f"DefTime=n/a NodeNames={names}"
            for name, minutes in QUEUES.items()
        ),
        f"squeue -a -h -t all -o {arc_jobs}": _lines(
            f"JobId={job.number} TimeUsed={_days(job.elapsed_s)} Partition={job.queue} "
            f"JobState={'RUNNING' if job.node else 'PENDING'} ReqNodes=1 ReqCPUs={job.cpus} "
            f"TimeLimit={_days(job.limit_s)} Name=j{job.number} NodeList={job.node or ''}"
            for job in site.jobs
        ),
    }


def _pbs_record(heading, values):
    return _lines([heading, *(f"    {key} = {value}" for key, value in values.items() if value is not None), ""])


def _pbs_states(waiting, running):
    return f"Transit:0 Queued:{waiting} Held:0 Waiting:0 Running:{running} Exiting:0 Begun:0 "


def _pbs_node(node):
    holders = (job for job in node.jobs for _ in range(job.cpus))
    values = {
        "Mom": f"{node.name}.example.org",
        "ntype": "PBS",
        "state": "job-busy" if node.used == node.cpus else "free",
        "jobs": ", ".join(f"{job.number}.ce01/{cpu}" for cpu, job in enumerate(holders)) or None,
        "resources_available.arch": "linux",
        "resources_available.host": node.name,
        "resources_available.mem": f"{node.memory_mb * 1024}kb",
        "resources_available.ncpus": node.cpus,
        "resources_assigned.mem": "0kb",
        "resources_assigned.ncpus": node.used,
        "sharing": "default_shared",
    }
    return _pbs_record(node.name, values)


def _pbs_job(job):
    """Only what CEinfo.pl reads. The real listing is six times as long."""
    values = {
        "Job_Owner": f"{job.user}@ce01.example.org",
        "job_state": "R" if job.node else "Q",
        "queue": job.queue,
        "exec_host": job.node and f"{job.node}/0*{job.cpus}",
        "Resource_List.ncpus": job.cpus,
        "Resource_List.select": f"1:ncpus={job.cpus}",
        "Resource_List.walltime": _hours(job.limit_s),
    }
    return _pbs_record(f"Job Id: {job.number}.ce01", values)


def _pbs_queue(site, name):
    values = {
        "queue_type": "Execution",
        "state_count": _pbs_states(site.waiting[name], site.running[name]),
        "resources_max.walltime": _hours(60 * QUEUES[name]),
        "enabled": True,
        "started": True,
    }
    return _pbs_record(f"Queue: {name}", values)


def pbs(site):
    states = _pbs_states(site.waiting.total(), site.running.total())
    server = _pbs_record("Server: ce01", {"server_state": "Active", "state_count": states, "pbs_version": "23.06.06"})
    rows = (
        f"{f'{job.number}.ce01':17} j{job.number:<15} {job.user:16}  "
        f"{f'{_hours(job.elapsed_s)} R' if job.node else '0 Q':>10} {job.queue:16}"
        for job in site.jobs
    )
    return {
        "qstat -B -f": server,
        "qstat -Q -f": "".join(_pbs_queue(site, name) for name in QUEUES),
        "pbsnodes -a": "".join(map(_pbs_node, site.nodes)),
        "qstat -t": _lines(["Job id            Name             User              Time Use S Queue", *rows]),
        "qmgr -c list server": server,
        "qstat -f": "".join(map(_pbs_job, site.jobs)),
    }


def _lsf_job(job, wide):
    hosts = [job.node] * job.cpus if job.node else []
    start = f"{job.number:<7} {job.user:7} {'RUN' if job.node else 'PEND':5} {job.queue:10} ce01        "
    if not wide:
        further = "".join(f"\n{'':45}{host}" for host in hosts[1:])
        return f"{start}{job.node or '':11} j{job.number:<9} Jan  2 17:12  {further}"
    began = f"{NOW - timedelta(seconds=job.elapsed_s):%m/%d-%H:%M:%S}" if job.node else "-"
    figures = "01/02-17:12:30 default    000:00:00.00 6620   12304  477,483,486"
    return f"{start}{':'.join(hosts) or '   -':11} j{job.number:<9} {figures} {began} - "


def lsf(site):
    slots = Counter()
    for job in site.jobs:
        slots[job.queue, bool(job.node)] += job.cpus
    counts = {
        name: f"{slots[name, False] + slots[name, True]} {slots[name, False]} {slots[name, True]}" for name in QUEUES
    }
    long = {
        name: f"\nQUEUE: {name}\n  -- Jobs.\n\nPARAMETERS/STATISTICS\n"
        "PRIO NICE     STATUS       MAX JL/U JL/P JL/H NJOBS  PEND  RUN  SSUSP USUSP  RSV\n"
        f"  50  10    Open:Active      -   -    -    - {counts[name]} 0 0 0\n\n"
        f" RUNLIMIT\n {minutes}.0 min of ce01\n\nUSERS:  all users\nHOSTS:  workers/ \n"
        for name, minutes in QUEUES.items()
    }
    short = {name: f"{name:14} 50    Open:Active      -    -    -    - {counts[name]} 0\n" for name in QUEUES}
    queue_heading = "QUEUE_NAME     PRIO      STATUS      MAX  JL/U JL/P JL/H NJOBS  PEND  RUN  SUSP\n"
    job_heading = "JOBID   USER    STAT  QUEUE      FROM_HOST   EXEC_HOST   JOB_NAME   SUBMIT_TIME"
    wide_heading = f"{job_heading}  PROJ_NAME CPU_USED MEM SWAP PIDS START_TIME FINISH_TIME"
    return {
        "lsid": "OpenLava 4.0dev4, Jan  2 2027\n",
        "date +%Y/%m/%d-%H:%M:%S": f"{NOW:%Y/%m/%d-%H:%M:%S}\n",
        "bqueues -l": "".join(long.values()),
        "bhosts -w": "HOST_NAME STATUS JL/U MAX NJOBS RUN SSUSP USUSP RSV\n"
        + _lines(f"{node.name} ok - {node.cpus} {node.used} {node.used} 0 0 0" for node in site.nodes),
        "lshosts -w": "HOST_NAME type model cpuf ncpus maxmem maxswp server RESOURCES\n"
        + _lines(f"{node.name} X86_64 EPYC 100.0 {node.cpus} {node.memory_mb}M - Yes (cs)" for node in site.nodes),
        "bmgroup -r": f"GROUP_NAME    HOSTS\nworkers      {' '.join(node.name for node in site.nodes)} \n",
        "bjobs -u all": _lines([job_heading, *(_lsf_job(job, wide=False) for job in site.jobs)]),
        "bjobs -u all -a -W": _lines([wide_heading, *(_lsf_job(job, wide=True) for job in site.jobs)]),
        "lsid -V": "",
        "bqueues -w": queue_heading + "".join(short.values()),
        **{f"bqueues -w {name}": queue_heading + text for name, text in short.items()},
        **{f"bqueues -l {name}": text for name, text in long.items()},
    }


def _condor_slots(node):
    shared = {"Machine": node.name, "TotalCpus": node.cpus, "Arch": "X86_64", "OpSysName": "Debian"}
    spare = {"State": "Unclaimed", "Cpus": node.cpus - node.used, "Memory": 1024, "TotalSlotMemory": node.memory_mb}
    yield shared | spare | {"Name": f"slot1@{node.name}", "SlotType": "Partitionable", "TotalSlotCpus": node.cpus}
    for number, job in enumerate(node.jobs, 1):
        claimed = {"State": "Claimed", "Cpus": job.cpus, "TotalSlotCpus": job.cpus, "Memory": 2000 * job.cpus}
        yield shared | claimed | {"Name": f"slot1_{number}@{node.name}", "SlotType": "Dynamic"}


def _condor_job(job):
    now = int(NOW.timestamp())
    ad = {"ClusterId": job.number, "ProcId": 0, "JobStatus": 2 if job.node else 1, "Owner": job.user, "ServerTime": now}
    started = {"JobCurrentStartDate": now - job.elapsed_s} if job.node else {}
    return ad | started | {"RequestCpus": job.cpus, "RequestMemory": 2000 * job.cpus}


def _condor_value(value):
    return f'"{value}"' if isinstance(value, str) else value


def _condor_formatted(program, names, ads):
    """As CEinfo.pl asks."""
    formats = (rf"-format {name} = %V\n" + (r"\n" if name == names[-1] else "") + f" {name}" for name in names)
    blocks = (_lines(f"{name} = {_condor_value(ad.get(name, 0))}" for name in names) for ad in ads)
    return {" ".join([program, *formats]): _lines(blocks)}


def condor(site):
    slots, jobs = [slot for node in site.nodes for slot in _condor_slots(node)], list(map(_condor_job, site.jobs))
    objects = (",\n".join(f'  "{name}": {_condor_value(value)}' for name, value in ad.items()) for ad in jobs)
    arc_job_names = (
        "ClusterId ProcId JobStatus CurrentHosts LastRemoteHost RemoteHost ImageSize RemoteWallClockTime "
        "RemoteUserCpu RemoteSysCpu JobTimeLimit JobCpuLimit HoldReasonCode"
    )
    settings = {
        "MAX_JOBS_RUNNING": 10000,
        "MAX_JOBS_PER_SUBMISSION": 20000,
        "COLLECTOR_NAME": "main",
        "CONDOR_HOST": "cm",
    }
    return {
        "condor_version": "$CondorVersion: 23.9.6 2026-07-12 $\n",
        **{f"condor_config_val {name}": f"{value}\n" for name, value in settings.items()},
        "condor_status -long": _lines(
            _lines(f"{name} = {_condor_value(value)}" for name, value in slot.items()) for slot in slots
        ),
        "condor_q -global -allusers -json": "[\n{\n" + "\n}\n,\n{\n".join(objects) + "\n}\n]\n",
        "condor_status -format %s\\n Machine": _lines(slot["Machine"] for slot in slots),
        **_condor_formatted("condor_status", ["Name", "Machine", "State", "Cpus", "TotalCpus", "SlotType"], slots),
        **_condor_formatted("condor_q", arc_job_names.split(), jobs),
    }


LISTINGS = {"slurm": slurm, "pbs": pbs, "lsf": lsf, "condor": condor}
