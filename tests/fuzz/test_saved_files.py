"""Files as people save them give the same result as clean ones, or a message that names the cause."""

import re

import pytest

from jobferry.describe.read import describe
from jobferry.grid.indexes import read_giislist
from jobferry.model.errors import InputError
from jobferry.sites.settings import load_settings
from tests.fuzz.targets import SITE_FILES, published_with, recording, sample


def jobs(files, **flags):
    return re.sub(r"origin='[^']*'", "", repr(describe(files, flags).jobs))


READERS = {
    "job.xrsl": lambda path: jobs([path]),
    "job.toml": lambda path: jobs([path]),
    "table.csv": lambda path: jobs([], table=str(path), command=["echo", "{sample}", "{dose}", "{note}"]),
    "clusters.toml": load_settings,
    "giislist": read_giislist,
    **{name: lambda path, option=option: published_with(option, path)[0] for option, (name, _) in SITE_FILES.items()},
}
HARMLESS = {
    "byte-order mark": lambda text: f"\ufeff{text}",
    "Windows": lambda text: text.replace("\n", "\r\n"),
    "old Mac": lambda text: text.replace("\n", "\r"),
    "no last line break": str.rstrip,
    "blank lines around": lambda text: f"\n\n{text}\n \n",
    "spaces at the ends": lambda text: text.replace("\n", " \t\n"),
}


def read(name, content, folder):
    (folder / name).write_bytes(content)
    return READERS[name](folder / name)


@pytest.mark.parametrize("name", READERS)
def test_what_editors_do_changes_nothing(name, tmp_path):
    clean = read(name, sample(name).encode(), tmp_path)
    for habit, change in HARMLESS.items():
        assert read(name, change(sample(name)).encode(), tmp_path) == clean, habit


@pytest.mark.parametrize("name", READERS)
def test_another_encoding_is_named(name, tmp_path):
    for encoding in ("utf-16", "utf-16-le", "cp1252"):
        with pytest.raises(InputError, match=rf"{name}:\d+: .*save it as UTF-8"):
            read(name, f"{sample(name)}é".encode(encoding), tmp_path)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("job.toml", lambda text: f"```toml\n{text}```\n", "1: .*remove the ``` lines"),
        ("clusters.toml", lambda text: text.replace('"slurm"', "“slurm”"), "2: .*plain quotes"),
        ("hosts.toml", lambda text: text.replace(" = ", " =\u00a0"), "1: .*no-break space"),
        ("table.csv", lambda text: f"Doses,,\n,,\n{text}", "3: .*no title above"),
        ("table.csv", lambda text: f"Exported today\n{text}", "2: .*no title above"),
        ("table.csv", lambda text: text.replace("dose\n", "dose\n,,mg\n"), "2: holds units"),
        ("table.csv", lambda text: f"{text}Total,,321.5\n", "5: holds totals"),
        ("table.csv", lambda text: text.replace('two"', 'two" '), "2: .*no space after a closing one"),
        ("grid-mapfile", lambda text: text.replace('"', "”"), "2: .*plain quotes"),
    ],
)
def test_what_does_not_belong_is_named(name, change, cause, tmp_path):
    with pytest.raises(InputError, match=f"{name}:{cause}"):
        read(name, change(sample(name)).encode(), tmp_path)


@pytest.mark.parametrize("rows", ["a,,auto\nb,,1\nc,,2", "part,,1\nrest,,2\ntotal,,7", "a,,1\nb,,2\nc,,3"])
def test_rows_that_only_resemble_units_or_totals_are_jobs(rows, tmp_path):
    assert read("table.csv", f"sample,note,dose\n{rows}".encode(), tmp_path).count("Job(") == 3


def test_no_particular_locale_is_needed(user, tmp_path):
    user.environment |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    arguments = ["-cluster-batch-system-bin-path", recording("torque").install(tmp_path / "bin")]
    arguments += ["-auth-users-from-grid-mapfile", "-grid-mapfile", user.write("map", sample("grid-mapfile"))]
    assert r"CN=\xC3\x85sa" in user(*arguments, program="glue-ce").stdout
    assert user("run", user.write("job.toml", 'command = ["echo", "é→"]')).stdout == "é→\n"
