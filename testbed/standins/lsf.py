"""OpenLava 4.0. tests/batch/test_stand_ins.py holds its words to the recordings."""

import getopt
import getpass
import re
import signal
from collections import Counter
from pathlib import Path

from testbed.standins.scheduler import Call, CommandError, Job, StandIn

_HEADING = "JOBID   USER    STAT  QUEUE      FROM_HOST   EXEC_HOST   JOB_NAME   SUBMIT_TIME"
_QUEUE = """
QUEUE: normal

PARAMETERS/STATISTICS
PRIO NICE     STATUS       MAX JL/U JL/P JL/H NJOBS  PEND  RUN  SSUSP USUSP  RSV
  30   0    Open:Active      -    -    -    - {:5} {:5} {:5}     0     0    0

USERS:  all users
HOSTS:  all hosts used by the OpenLava system
"""


class OpenLava(StandIn):
    COMMANDS = ("bsub", "bjobs", "bkill", "lsid", "bqueues", "bhosts", "lshosts", "bmgroup", "bugroup", "bparams")
    QUEUE = "normal"

    def bsub(self, call: Call) -> str:
        try:
            pairs, _ = getopt.getopt(call.command[1:], "J:M:n:o:P:q:R:W:x")
        except getopt.GetoptError as error:
            raise CommandError(255, f"bsub: invalid option -- '{error.opt}'\n") from None
        options = dict(pairs)
        if options["-q"] != self.QUEUE:
            raise CommandError(255, f"{options['-q']}: No such queue. Job not submitted.\n")
        name, first, last, at_once = re.fullmatch(r"(.*?)(?:\[(\d+)-(\d+)\](?:%(\d+))?)?", options["-J"]).groups()
        if first == "0":
            raise CommandError(255, "Bad job name. Job not submitted.\n")
        tile = re.search(r"ptile=(\d+)", " ".join(call.command))
        each = int(tile[1]) if tile else self.CPUS_PER_HOST
        slots = [self.HOSTS[slot // each % 2] for slot in range(int(options.get("-n", 1)))]
        number = 101 + len({job.number for job in self.jobs})
        for index in range(int(first), int(last) + 1) if first else [None]:
            job = Job(number, name, index, self.QUEUE, slots, 60 * int(options.get("-W", 0)), call.stdin, call.folder)
            job.output = Path(call.folder, options["-o"].replace("%I", str(index or 0)))
            job.environment, job.at_once = call.environment, int(at_once or 0)
            self.jobs.append(job)
        return f"Job <{number}> is submitted to queue <{self.QUEUE}>.\n"

    def bjobs(self, call: Call) -> str:
        everything, pending = "-a" in call.command, "-p" in call.command
        jobs = [job for job in self.jobs if (everything or not job.ended) and not (pending and job.running)]
        if not jobs:
            raise CommandError(255, "No job found\n" if everything else "No unfinished job found\n")
        reason = " The queue has reached its job slot limit: 1 host;\n" if pending else ""
        return f"{_HEADING}\n" + "".join(self._row(job) + reason for job in jobs)

    def bkill(self, call: Call) -> str:
        name, members = re.fullmatch(r"(.*?)(?:\[(.*)\])?", call.command[2]).groups()
        jobs = [job for job in self.jobs if job.name == name and not job.ended]
        jobs = [job for job in jobs if not members or str(job.index) in members.split(",")]
        if not jobs:
            raise CommandError(255, "No matching job found\n")
        for job in jobs:
            self.stop(job, "user")
        return "".join(f"Job <{job.number}> is being terminated\n" for job in jobs)

    def lsid(self, call: Call) -> str:
        return "OpenLava 4.0dev4, Jan  2 2027\n\nMy cluster name is openlava\nMy master name is ce01\n"

    def bqueues(self, call: Call) -> str:
        live, running = sum(len(job.slots) for job in self.jobs if not job.ended), sum(map(self.used_cpus, self.HOSTS))
        return _QUEUE.format(live, live - running, running)

    def bhosts(self, call: Call) -> str:
        heading = "HOST_NAME          STATUS          JL/U    MAX  NJOBS    RUN  SSUSP  USUSP    RSV \n"
        row = "{0:18} ok                 - {1:6} {2:6} {2:6}      0      0      0\n"
        return heading + "".join(row.format(host, self.CPUS_PER_HOST, self.used_cpus(host)) for host in self.HOSTS)

    def lshosts(self, call: Call) -> str:
        heading = "HOST_NAME                       type       model  cpuf ncpus maxmem maxswp server RESOURCES\n"
        return heading + "".join(
            f"{host:30} linux     IntelI5 100.0     2 24102M      -    Yes (cs)\n" for host in self.HOSTS
        )

    def bmgroup(self, call: Call) -> str:
        raise CommandError(255, "host group: No host group defined in the system\n")

    def bugroup(self, call: Call) -> str:
        raise CommandError(255, "user group: No user group defined in the system\n")

    def bparams(self, call: Call) -> str:
        return "    MAX_JOB_ARRAY_SIZE = 1000\n"

    def _row(self, job: Job) -> str:
        done = job.process and job.process.returncode == 0 and not job.stopped_for
        state = "RUN" if job.running else "PEND" if not job.ended else "DONE" if done else "EXIT"
        hosts = ":".join(job.slots) if job.started_at else "   -"
        name = f"{job.name}[{job.index}]" if job.index else job.name
        start = f"{job.number:<7} {getpass.getuser():7} {state:5} {job.queue:10} ce01       "
        return f"{start} {hosts:11} {name:10} Jan  2 17:12\n"

    def _stop_signal(self, job: Job) -> int:
        return signal.SIGUSR2 if job.stopped_for == "time" else signal.SIGINT

    def _variables(self, job: Job) -> dict[str, str]:
        hosts = "".join(f"{host} {count} " for host, count in Counter(job.slots).items())
        return {"LSB_JOBID": str(job.number), "LSB_JOBINDEX": str(job.index or 0), "LSB_MCPU_HOSTS": hosts}

    def _deliver(self, job: Job, printed: str) -> None:
        with job.output.open("a") as report:
            report.write(f"Your job looked like:\n\n{job.script}\nThe output (if any) follows:\n\n{printed}")
