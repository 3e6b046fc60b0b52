"""OpenPBS 23.06 and Torque 6.1. tests/batch/test_stand_ins.py holds their words to the recordings."""

import getopt
import getpass
import re
import signal
from pathlib import Path

from testbed.standins.scheduler import Call, CommandError, Job, StandIn

_LINE_WIDTH = 79


def _record(heading: str, values: dict[str, object], indent: int = 4) -> str:
    lines = [heading]
    for key, value in values.items():
        line = f"{' ' * indent}{key} = {value}"
        lines.append("\n\t".join(line[start : start + _LINE_WIDTH] for start in range(0, len(line), _LINE_WIDTH)))
    return "\n".join(lines) + "\n\n"


class OpenPbs(StandIn):
    """It keeps no history, as a new server does not. Arrays have at most 10 members."""

    COMMANDS = ("qsub", "qstat", "qselect", "qdel", "pbsnodes")
    SERVER, QUEUE, VERSION = "ce01", "workq", "23.06.06"
    ARRAY_FLAG, ARRAY_LIMIT, INDEX_VARIABLE = "-J", "max_array_size", "PBS_ARRAY_INDEX"
    LAST_STATE = "Begun"
    UNKNOWN_QUEUE = CommandError(170, "qsub: Unknown queue\n")
    UNKNOWN_JOB = "qstat: Unknown Job Id"

    def qsub(self, call: Call) -> str:
        pairs, scripts = getopt.getopt(call.command[1:], f"A:j:l:m:M:N:o:p:q:r:S:{self.ARRAY_FLAG[1]}:")
        options = dict(pairs)
        if options["-q"] != self.QUEUE:
            raise self.UNKNOWN_QUEUE
        resources = dict(part.split("=", 1) for flag, value in pairs if flag == "-l" for part in value.split(","))
        if self.ARRAY_FLAG == "-J" and "select" in resources and (clash := {"mem", "ncpus"} & set(resources)):
            refusal = f'qsub: "-lresource=" cannot be used with "select" or "place", resource is: {min(clash)}\n'
            raise CommandError(219, refusal)
        walltime = [int(part) for part in resources.get("walltime", "1:0:0").split(":")]
        number = len({job.number for job in self.jobs})
        for index in self._indices(options):
            job = Job(number, options["-N"], index, self.QUEUE, self._slots(resources))
            job.limit_s = sum(part * 60**power for power, part in enumerate(reversed(walltime)))
            job.at_once = int(options.get(self.ARRAY_FLAG, "").partition("%")[2] or 0)
            job.script = Path(call.folder, scripts[0]).read_text()
            job.output = Path(call.folder, self._output_name(options["-o"], index))
            self.jobs.append(job)
        return f"{self._array_id(self.jobs[-1])}\n"

    def qstat(self, call: Call) -> str:
        flags = "".join(word[1:] for word in call.command[1:] if word.startswith("-"))
        ids = [word for word in call.command[1:] if not word.startswith("-")]
        if flags == "-version":
            return self._version()
        if flags == "Bf":
            facts = {"server_state": "Active", "state_count": self._state_count(), "default_queue": self.QUEUE}
            return _record(f"Server: {self.SERVER}", facts | {self.ARRAY_LIMIT: 10, "pbs_version": self.VERSION})
        if flags == "Qf":
            facts = {"queue_type": "Execution", "state_count": self._state_count(), "enabled": True, "started": True}
            return _record(f"Queue: {self.QUEUE}", facts)
        if flags == "t":
            return "".join(map(self._row, self._listed()))
        if flags != "ft":
            raise CommandError(1, "qstat: PBS is not configured to maintain job history\n")
        chosen = [job for job in self._listed() if not ids or {self._id(job), self._array_id(job)} & set(ids)]
        listing = "".join(_record(f"Job Id: {self._id(job)}", self._attributes(job)) for job in chosen)
        if unknown := set(ids) - {name for job in chosen for name in (self._id(job), self._array_id(job))}:
            raise CommandError(153, "".join(f"{self.UNKNOWN_JOB} {name}\n" for name in unknown), listing)
        return listing

    def qselect(self, call: Call) -> str:
        return "".join(f"{name}\n" for name in dict.fromkeys(map(self._array_id, self._listed())))

    def qdel(self, call: Call) -> str:
        for job in self.jobs:
            if {self._id(job), self._array_id(job)} & set(call.command):
                self.stop(job, "user")
        return ""

    def pbsnodes(self, call: Call) -> str:
        return "".join(_record(host, {"state": "free"} | self._node(host), indent=5) for host in self.HOSTS)

    def _version(self) -> str:
        return f"pbs_version = {self.VERSION}\n"

    def _indices(self, options: dict[str, str]) -> list[int | None]:
        if self.ARRAY_FLAG not in options:
            return [None]
        first, last = map(int, options[self.ARRAY_FLAG].partition("%")[0].split("-"))
        if self.ARRAY_FLAG == "-J" and options.get("-r") == "n":
            raise CommandError(2, "qsub:  cannot submit non-rerunable Array Job\n")
        if last - first >= 10:
            raise CommandError(196, "qsub: Array job exceeds server or queue size limit\n")
        return list(range(first, last + 1))

    def _slots(self, resources: dict[str, str]) -> list[str]:
        shape = resources.get("select") or resources.get("nodes") or f"{resources.get('procs', 1)}:ppn=1"
        chunks = [
            int(cpus) for count, cpus in re.findall(r"(\d+):(?:ncpus|ppn)=(\d+)", shape) for _ in range(int(count))
        ]
        return sorted(self.HOSTS[turn % 2] for turn, cpus in enumerate(chunks) for _ in range(cpus))

    def _output_name(self, name: str, index: int | None) -> str:
        return name.replace("^array_index^", str(index))

    def _id(self, job: Job) -> str:
        return f"{job.number}{'' if job.index is None else [job.index]}.{self.SERVER}"

    def _array_id(self, job: Job) -> str:
        return re.sub(r"\[\d+\]", "[]", self._id(job))

    def _listed(self) -> list[Job]:
        live = {job.number for job in self.jobs if not job.ended}
        return [job for job in self.jobs if job.number in live]

    def _state(self, job: Job) -> str:
        return "X" if job.ended else "R" if job.running else "Q"

    def _state_count(self) -> str:
        states = [self._state(job) for job in self.jobs]
        queued, running = states.count("Q"), states.count("R")
        return f"Transit:0 Queued:{queued} Held:0 Waiting:0 Running:{running} Exiting:0 {self.LAST_STATE}:0 "

    def _row(self, job: Job) -> str:
        used = "00:00:00" if job.running else "0"
        start = f"{self._id(job):17} {job.name[:16]:16} {getpass.getuser():17}"
        return f"{start} {used:>8} {self._state(job)} {job.queue:16}\n"

    def _attributes(self, job: Job) -> dict[str, object]:
        owner = f"{getpass.getuser()}@ce01.example.org"
        return {"Job_Name": job.name, "Job_Owner": owner, "job_state": self._state(job), "queue": job.queue}

    def _node(self, host: str) -> dict[str, object]:
        return {"resources_available.ncpus": self.CPUS_PER_HOST, "resources_assigned.ncpus": self.used_cpus(host)}

    def _stop_signal(self, job: Job) -> int:
        return signal.SIGTERM

    def _variables(self, job: Job) -> dict[str, str]:
        self._spooled(job, "nodes").write_text("".join(f"{host}\n" for host in job.slots))
        variables = {"PBS_JOBID": self._id(job), "PBS_JOBNAME": job.name}
        variables |= {"PBS_NODEFILE": str(self._spooled(job, "nodes")), "OMP_NUM_THREADS": str(len(job.slots))}
        return variables | ({} if job.index is None else {self.INDEX_VARIABLE: str(job.index)})

    def _deliver(self, job: Job, printed: str) -> None:
        excess = {
            "time": f"walltime {job.limit_s + 1} exceeded limit {job.limit_s}",
            "memory": "mem 2kb exceeded limit 1kb",
        }
        notice = f"=>> PBS: job killed: {excess[job.stopped_for]}\n" if job.stopped_for in excess else ""
        job.output.write_text(notice + printed)


class Torque(OpenPbs):
    """It lists finished jobs, as with keep_completed."""

    SERVER, QUEUE, VERSION = "ce01.example.org", "batch", "6.1.3"
    ARRAY_FLAG, ARRAY_LIMIT, INDEX_VARIABLE = "-t", "max_job_array_size", "PBS_ARRAYID"
    HOSTS = ("wn01.example.org", "wn02.example.org")
    LAST_STATE = "Complete"
    UNKNOWN_QUEUE = CommandError(172, "qsub: submit error (Unknown queue MSG=requested queue not found)\n")
    UNKNOWN_JOB = "qstat: Unknown Job Id Error"

    def _version(self) -> str:
        return f"Version: {self.VERSION}\n"

    def _output_name(self, name: str, index: int | None) -> str:
        return name if index is None else f"{name}-{index}"

    def _listed(self) -> list[Job]:
        return self.jobs

    def _variables(self, job: Job) -> dict[str, str]:
        return super()._variables(job) | {"PBS_VERSION": f"TORQUE-{self.VERSION}"}

    def _state(self, job: Job) -> str:
        return "C" if job.ended else super()._state(job)

    def _attributes(self, job: Job) -> dict[str, object]:
        attributes = super()._attributes(job) | {"Job_Name": self._output_name(job.name, job.index)}
        if job.ended and job.process:
            codes = {"time": -11, "memory": -10, "user": 271}
            attributes["exit_status"] = codes.get(job.stopped_for, job.process.returncode)
        return attributes

    def _node(self, host: str) -> dict[str, object]:
        jobs = ",".join(f"{slot}/0.{self.SERVER}" for slot in range(self.used_cpus(host)))
        return {"np": self.CPUS_PER_HOST} | ({"jobs": jobs} if jobs else {})
