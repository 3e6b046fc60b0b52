"""index.csv: a row for each job of a sweep, with its parameters and its outcome."""

import csv
import io
import re
import tempfile
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from jobferry.dispatch.results.destination import Destination
from jobferry.dispatch.workspace import Workspace
from jobferry.journal.files import load_fetched, save_fetched
from jobferry.journal.jobs import Span, job_pages
from jobferry.journal.submissions import Submission, count_templates
from jobferry.model.errors import JobferryError

_NOT_A_JOB = 0
_OUTCOME = ("state", "cause", "exit_code", "cluster", "queue", "runtime_s")
_FORMULA = re.compile(r"(?![-+]?(\d++\.?\d*|\.\d+)([eE][-+]?\d+)?\Z)(\s*[=+\-@]|[\t\r\n])")


def _cell(text: str) -> str:
    """A spreadsheet would run text that starts like a formula. A plain number may keep its sign."""
    return f"'{text}" if _FORMULA.match(text) else text


def write_index(workspace: Workspace, submission: Submission, folder: Path) -> None:
    journal = workspace.journal
    sweeps = [workspace.sweep(submission.id, number) for number in range(count_templates(journal, submission.id))]
    parameters = list(dict.fromkeys(name for sweep in sweeps for name in sweep.parameters))
    with tempfile.TemporaryFile() as buffer:
        # The byte-order mark makes Excel read UTF-8.
        text = io.TextIOWrapper(buffer, encoding="utf-8-sig", newline="")
        writer = csv.writer(text)
        writer.writerow(["job", *map(_cell, parameters), *_OUTCOME])
        for page in job_pages(journal, Span(submission.id)):
            for template, grouped in groupby(page, attrgetter("template")):
                records, names = list(grouped), sweeps[template].parameters
                for record, values in zip(records, sweeps[template].rows([r.number for r in records]), strict=True):
                    own = dict(zip(names, values, strict=True))
                    place = (
                        (_cell(record.cluster), _cell(record.queue), record.runtime_s) if record.placed else [None] * 3
                    )
                    cells = (_cell(own.get(name, "")) for name in parameters)
                    writer.writerow([record.number, *cells, record.state, record.cause, record.exit_code, *place])
        text.detach().seek(0)
        known = load_fetched(journal, submission.id, _NOT_A_JOB, _NOT_A_JOB).get(_NOT_A_JOB, {})
        try:
            Destination(str(folder), 0, known, workspace.tell).write("index.csv", buffer)
        except OSError as error:
            raise JobferryError(f"cannot write {folder}/index.csv: {error.strerror}") from None
    save_fetched(journal, submission.id, [(_NOT_A_JOB, known)])
