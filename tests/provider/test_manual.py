"""The manual's examples work, and it names every flag."""

import re
from pathlib import Path

MANUAL = (Path(__file__).parents[2] / "docs" / "provider.md").read_text()


def example(language):
    return re.search(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)[1]


def test_the_example_files_load_into_a_directory(glue_ce, write, load):
    files = {"-static": "ldif", "-subcluster-file": "toml", "-cesebind": "text"}
    run = glue_ce(*(word for flag, kind in files.items() for word in (flag, write(kind, example(kind)))), on="torque")
    assert run.stderr == ""
    assert run.figures("short", "MaxWallClockTime") == [45]
    assert "GlueHostProcessorModel: EPYC 7452\n" in load(run)


def test_every_flag_is_in_the_manual(glue_ce):
    flags = set(re.findall(r"^  (-[a-z-]{2,})", glue_ce("-help", on=None).stdout, re.MULTILINE))
    assert flags == set(re.findall(r"`(-[a-z-]+)", "".join(re.findall(r"^\| `-.*?` \|", MANUAL, re.MULTILINE))))
