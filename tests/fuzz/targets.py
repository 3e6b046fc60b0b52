"""Each parser, with sound texts for it. A target also uses what it has read, as a bad value often fails later."""

import contextlib
import json
import os
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from random import Random
from typing import NamedTuple
from unittest import mock

import msgspec

from jobferry.batch import table
from jobferry.batch.base import Access, Result
from jobferry.batch.condor.events import Story
from jobferry.batch.slurm import accounts
from jobferry.broker.placing import Broker
from jobferry.broker.policies import POLICIES
from jobferry.cli.descriptions import print_sweep
from jobferry.describe.read import describe
from jobferry.dispatch.placing.pictures import read_picture
from jobferry.dispatch.results.outputs import parse_listings
from jobferry.grid.identity import Identity
from jobferry.grid.indexes import read_giislist
from jobferry.grid.sources import cluster_in_arc_info, clusters_in_ldif
from jobferry.model import software, units
from jobferry.model.search import Search
from jobferry.provider.formats import FORMATS
from jobferry.provider.options import Options
from jobferry.provider.publish import publish
from jobferry.provider.worker import parse_worker
from jobferry.reading.text import read_text
from jobferry.sites.arc import launcher, replies
from jobferry.sites.settings import load_settings
from jobferry.sites.traces import parse_traces
from tests.prerequisites import CORPUS
from tests.recordings.replay import Replay, marked

SAMPLES = Path(__file__).with_name("samples")
ARC = Path(__file__).parents[1] / "recordings" / "arc-6.17"
TOKEN = "0123456789abcdef"
SYSTEMS = {"openpbs": "pbs", "torque": "pbs", "openlava": "lsf", "condor": "condor", "slurm": "slurm"}
SITE_FILES = {
    "static": ("static.ldif", "ldif/glue1-static*"),
    "subcluster_file": ("hosts.toml", None),
    "mapfile": ("grid-mapfile", "gridmap/*"),
    "bindings": ("bindings.txt", None),
    "tags": ("tags.txt", None),
    "globus_config": ("globus.conf", None),
}
SOMEONE = Identity("/O=Grid/CN=User One", "atlas")


class Target(NamedTuple):
    """`read` takes the text and a scratch folder. `samples` are read without complaint; `others` need not be."""

    read: Callable[[str, Path], object]
    samples: list[str]
    others: str | None = None  # A pattern for files of the corpus.

    def texts(self):
        paths = sorted(CORPUS.glob(self.others)) if self.others else []
        return self.samples + [path.read_text(errors="surrogateescape")[:30_000] for path in paths]


def sample(name):
    return (SAMPLES / name).read_text()


def as_bytes(text):
    return text.encode(errors="surrogateescape")


def saved(text, path):
    path.write_bytes(as_bytes(text))
    return path


def ignore(message):
    pass


@cache
def _jobs():
    wishes = [{}, {"cpus": "4", "memory": "2G", "time": "1h"}, {"gpus": "1", "needs": ["PYTHON>=3.11"]}]
    return [describe([], {"command": ["true"], **flags}).jobs[0] for flags in wishes]


def place_on(clusters):
    for policy in POLICIES.values():
        broker = Broker(clusters, policy, Random(0))
        for job in _jobs():
            broker.place_many(job, 3)
            broker.verdicts(job)


# --- What users write ---


def job_file(name, text, folder):
    for sweep in describe([saved(text, folder / name)], {}, folder).sweeps[:20]:
        print_sweep(sweep)


def sweep_table(text, folder):
    flags = {"table": str(saved(text, folder / "table.csv")), "command": ["echo", "{sample}"], "outputs": ["{sample}"]}
    print_sweep(describe([], flags, folder).sweeps[0])


def quantity(text, folder):
    for parse in (units.parse_duration, units.parse_size_mb):
        with contextlib.suppress(ValueError):
            assert parse(text) >= 0
    software.meets(text, ">=", "PYTHON-3.11")


def provide(shell, system, formats=FORMATS, **options):
    with mock.patch("jobferry.provider.publish.Shell", return_value=shell), mock.patch("time.sleep"):
        return [
            publish(Options(system, format=form, subclusters="many", **options), ignore).encode() for form in formats
        ]


def published_with(option, path):
    given = {option: [[str(path)]] if option == "bindings" else path, "users_from_mapfile": option == "mapfile"}
    return provide(recording("torque"), "pbs", ["glue1", "glue2"], **given)


def site_file(option, text, folder):
    published_with(option, saved(text, folder / option))


# --- What clusters answer ---


@cache
def recording(flavour):
    if flavour != "slurm":
        return Replay(flavour)
    commands = ["scontrol show config", "scontrol -a -o show partition", "scontrol -a -o -d show node", "squeue"]
    commands += map(" ".join, accounts.COMMANDS)
    cluster = Replay()
    cluster.answers["date +%s"] = "1800000000\n"
    cluster.answers |= zip(commands, sample("slurm.txt").split("====\n"), strict=False)
    cluster.edit(commands[0], "PrivateData", "SelectTypeParameters = CR_CORE_MEMORY\nPrivateData")
    cluster.edit(commands[4], "cpu=8|", "cpu=8|6|cpu=12")
    return cluster


# The sample has the columns that have a letter.
_LETTERS = {"Partition": "%P", "StateCompact": "%t", "NumCPUs": "%C", "TimeLimit": "%l", "TimeUsed": "%M"}
_LETTERS |= {"UserName": "%u", "Account": "%a", "QOS": "%q", "ArrayJobID": "%F", "StartTime": "%S", "Reason": "%r"}
_SIZES = {"NumNodes": "1", "tres-alloc": "cpu=2,mem=1000M,node=1", "tres-per-node": "gres:gpu:a100:1"}


def _squeue(columns):
    """The sample's first line names its columns."""
    header, *rows = (line.split("|") for line in recording("slurm").result("squeue").stdout.splitlines())
    jobs = (dict(zip(header, row, strict=True)) | _SIZES for row in rows)
    return "".join("|".join(job.get(_LETTERS.get(column, column), "N/A") for column in columns) + "\n" for job in jobs)


class Altered:
    """A recording in which one command prints something else."""

    def __init__(self, flavour, command=None, text=""):
        self._recording, self._command, self._text = recording(flavour), command, text
        self.answers = {}

    def _answer(self, command):
        line = re.sub(r"^env( -u \w+)* | -attributes .*", "", " ".join(command))
        result = self._recording.result(line)
        if "squeue" in command:
            columns = re.findall(r"%\w|[\w-]+(?=:)", command[-1])
            line, result = "squeue", Result(0, _squeue(columns))
        self.answers[line] = result
        result = Result(0, self._text) if line == self._command else result
        return marked(command, result)

    def run_all(self, commands):
        return list(map(self._answer, commands))


def survey(flavour, command, whole_site, text, folder):
    shell = Altered(flavour, command, text)
    if whole_site:
        provide(shell, SYSTEMS[flavour])
    else:
        place_on([table.surveyor(SYSTEMS[flavour]).survey(shell, Access("north"))])


def survey_targets():
    for flavour, system in SYSTEMS.items():
        for asker, whole_site in (("broker", False), ("provider", True)):
            table.surveyor(system).survey(shell := Altered(flavour), Access("north", whole_site=whole_site))
            for command, result in shell.answers.items():
                if result.status == 0:
                    others = f"{system}/*.{'_'.join(command.split()[:1])}*.txt"
                    read = partial(survey, flavour, command, whole_site)
                    yield f"{asker} {flavour}: {command[:40]}", Target(read, [result.stdout], others)


def status(system, text, folder):
    table.control(system).parse_status(text)


def remark(system, text, folder):
    control = table.control(system)
    return control.parse_receipt(text), control.classify_refusal(text[:1000]), control.ending_in_log(text[-4000:])


def control_targets():
    def recorded(flavour, *names):
        return [re.sub(r"\barr\b", f"arr.jf-{TOKEN}", recording(flavour).files[name].stdout) for name in names]

    ad = {"ClusterId": 7, "ProcId": 2, "JobferryToken": TOKEN, "JobStatus": 5, "HoldReasonCode": 34, "HoldReason": "x"}
    listings = {
        "pbs": recorded("openpbs", "qstat_f_t.txt", "history_walltime.txt") + recorded("torque", "history_ok.txt"),
        "lsf": ["\njobferry: reasons\n".join(recorded("openlava", "bjobs_u_all_a_w.txt", "bjobs_u_all_p.txt"))],
        "condor": [json.dumps([ad, ad | {"JobStatus": 4, "NumJobStarts": 1}], indent=1)],
        "slurm": [f"7_1|RUNNING|None|a.jf-{TOKEN}\n7_[2-9]|PENDING|Priority|a.jf-{TOKEN}\n8|CANCELLED by 0||b\n"],
    }
    for system, texts in listings.items():
        yield f"{system} status", Target(partial(status, system), texts, f"{system}/*.[qb][sj]*.txt")
        yield f"{system} receipts and logs", Target(partial(remark, system), [sample("remarks.txt")])


def condor_events(text, folder):
    story = Story()
    for event in text.split("\n"):
        story.add(event)


def directory(text, folder):
    place_on(clusters_in_ldif(read_text(saved(text, folder / "dump.ldif")), "dump.ldif", SOMEONE, ignore))


def picture(text, folder):
    workspace = mock.Mock(configured={})
    with mock.patch("jobferry.dispatch.placing.discovering.identity_of", return_value=SOMEONE):
        place_on(read_picture(workspace, saved(text, folder / "picture.json"), Search()))


def _saved_picture(flavour):
    cluster = table.surveyor(SYSTEMS[flavour]).survey(Altered(flavour), Access("north"))
    return msgspec.json.format(msgspec.json.encode([cluster])).decode()


def arc_reply(text, folder):
    """The client turns these two errors into its own."""
    try:
        tree = replies.decode(as_bytes(text))
    except (ValueError, RecursionError):
        return
    for name in filter(launcher.is_inner, replies.members(tree, "file", str)):
        os.fsencode(name)
    for row in replies.members(tree, "job", dict):
        replies.receipt_from(row)
    place_on([cluster_in_arc_info(tree, "ce", SOMEONE, ignore)])


def arc_report(text, folder):
    report = launcher.parse_report(as_bytes(text))
    replies.ending_from(replies.status_from("FAILED", None), text, report)
    replies.setting_in(as_bytes(text), "nodename")


def worker(text, folder):
    parse_worker(*(text.split("====\n") + [""] * 6)[:6])


@cache
def targets():
    receipts = '{"job": [{"status-code": "201", "id": "a1"}, {"status-code": "500", "reason": "No more jobs"}]}'
    report = "host n1\0seconds 3\0changed ./a\0listed b\0missing no c\0exit 0\0\nnodename=n1\nLRMS error: (-1) vmem"
    return {
        "xRSL": Target(partial(job_file, "job.xrsl"), [sample("job.xrsl")], "xrsl/*.xrsl"),
        "job file": Target(partial(job_file, "job.toml"), [sample("job.toml")]),
        "table": Target(sweep_table, [sample("table.csv"), "sep=;\nsample;dose\na;1,5\n", "sample\tdose\na\t1\n"]),
        "units": Target(quantity, ["1 day, 2.5h and 3", "2-01:30:00", "P1DT2H", "1.5 GiB", "PYTHON-3.12.1"]),
        "clusters.toml": Target(lambda text, at: load_settings(saved(text, at / "c.toml")), [sample("clusters.toml")]),
        "giislist": Target(lambda text, at: read_giislist(saved(text, at / "giislist")), [sample("giislist")]),
        **{
            name: Target(partial(site_file, option), [sample(name)], others)
            for option, (name, others) in SITE_FILES.items()
        },
        "worker node": Target(worker, [sample("worker.txt")]),
        "LDIF": Target(directory, [path.read_text() for path in sorted(ARC.glob("*.ldif"))], "ldif/*"),
        "saved picture": Target(picture, [_saved_picture("slurm"), _saved_picture("openpbs")]),
        "ARC reply": Target(arc_reply, [(ARC / "rest-info-busy.json").read_text(), receipts, '{"file": ["a", "b"]}']),
        "ARC report": Target(arc_report, [report]),
        "traces": Target(lambda text, _: parse_traces(text).first_wait_s, [sample("traces.txt")]),
        "listing": Target(lambda text, _: parse_listings(text, 2), ["fjobs/1/work/a\0ljobs/1/work/b\0njobs/2/c\0"]),
        "condor events": Target(condor_events, [sample("events.txt")]),
        **dict(survey_targets()),
        **dict(control_targets()),
    }
