"""Each limit that docs/limits.md states is the one that holds."""

import re
from pathlib import Path

import pytest

from jobferry.describe.read import describe
from jobferry.dispatch.placing.pictures import read_picture
from jobferry.grid.indexes import read_giislist
from jobferry.model.errors import InputError
from jobferry.model.search import Search
from jobferry.sites.settings import load_settings
from tests.fuzz.targets import published_with, targets

MANUAL = (Path(__file__).parents[2] / "docs" / "limits.md").read_text()


def stated(what, unit=""):
    [row] = re.findall(rf"^\| [^|]*{what}[^|]*\|(.*)\|$", MANUAL, re.MULTILINE)
    return int(re.search(rf"([0-9][0-9,]*) {unit}", row)[1].replace(",", ""))


SIZES = {
    "job file": lambda path: describe([path], {}),
    "clusters.toml": load_settings,
    "A table": lambda path: describe([], {"table": str(path), "command": ["true"]}),
    "saved picture": lambda path: read_picture(None, path, Search()),
    "giislist": read_giislist,
    "grid-mapfile": lambda path: published_with("mapfile", path),
    "static file": lambda path: published_with("static", path),
    "subcluster file": lambda path: published_with("subcluster_file", path),
    "file of tags": lambda path: published_with("tags", path),
    "bindings": lambda path: published_with("bindings", path),
    "Globus": lambda path: published_with("globus_config", path),
}


@pytest.mark.parametrize("what", SIZES)
def test_a_file_that_is_too_large_is_not_read(what, tmp_path):
    with (tmp_path / "file").open("wb") as file:
        file.write(b"\xff")  # Reading would stop at this, with another message.
        file.truncate(stated(what, "MB") * 2**20 + 1)
    with pytest.raises(InputError, match=f"larger than the limit of {stated(what, 'MB')} MB"):
        SIZES[what](tmp_path / "file")


def test_an_endless_file_ends():
    with pytest.raises(InputError, match="larger than the limit"):
        read_giislist(Path("/dev/zero"))


JOB = "&(executable=/bin/true)"
COUNTS = [
    ("Nesting", "levels", "xRSL", lambda n: JOB + "(&" * n + "(count=1)" + ")" * n),
    ("One xRSL job", "relations", "xRSL", lambda n: JOB + "(cluster!=a)" * (n - 1)),
    ("One xRSL job", "forms", "xRSL", lambda n: JOB + "(|" + "(count=1)" * n + ")"),
    ("A count", "", "job file", lambda n: f'command = "true"\nretries = {n}'),
    ("part of a file name", "bytes", "job file", lambda n: f'command = "true"\noutputs = ["{"x" * n}"]'),
    ("An argument", "kB", "job file", lambda n: f'command = ["echo", "{"x" * (n * 1024 - 1)}"]'),
    (
        "Jobs in one",
        "",
        "job file",
        lambda n: f'command = "true"\neach.a = "1..1000"\neach.b = "1..{(n + 999) // 1000}"',
    ),
    (
        "A table",
        "columns",
        "table",
        lambda n: "sample" + "".join(f",c{i}" for i in range(n - 1)) + "\n1" + ",1" * (n - 1),
    ),
    ("A table", "characters", "table", lambda n: f"sample,text\na,{'x' * n}"),
    ("A regular expression", "characters", "bindings.txt", lambda n: f"{'x' * n} se.example.org"),
    ("Globus", "characters", "globus.conf", lambda n: "-globus-gatekeeper-host a -port 1 #".ljust(n, "x")),
]


@pytest.mark.parametrize(("what", "unit", "target", "text"), COUNTS, ids=[f"{row[0]} {row[1]}" for row in COUNTS])
def test_the_limit_is_taken_and_one_more_is_refused(what, unit, target, text, tmp_path):
    limit = stated(what, unit)
    targets()[target].read(text(limit), tmp_path)
    with pytest.raises(InputError, match=f"{limit}|{limit:,}"):
        targets()[target].read(text(limit + 1), tmp_path)


@pytest.mark.parametrize("depth", [stated("Nesting", "levels") + 1, 200_000])
@pytest.mark.parametrize(
    "nested",
    [
        lambda n: f"a = {'[' * n}{']' * n}",
        lambda n: f"a = {'{a = ' * n}1{'}' * n}",
        lambda n: f"{'a.' * n}a = 1",
        lambda n: "[" + '"a" . ' * (n - 1) + "a]",
    ],
)
def test_toml_that_is_too_deep(nested, depth, tmp_path):
    with pytest.raises(InputError, match=f"nested more than {stated('Nesting', 'levels')} deep"):
        targets()["job file"].read(nested(depth), tmp_path)


def test_variables_that_double(tmp_path):
    definitions = "".join(f"(V{n + 1} $(V{n})$(V{n}))" for n in range(100))
    with pytest.raises(InputError, match=f"more than {stated('xRSL variables', 'MB')} MB"):
        targets()["xRSL"].read(f"{JOB}(rsl_substitution=(V0 x){definitions})", tmp_path)
