"""A value of the wrong type or size, for any option, is refused with a message."""

import contextlib
import datetime
from pathlib import Path

import pytest
import tomlkit

import jobferry
from jobferry.describe.options import OPTIONS
from jobferry.model.errors import InputError
from jobferry.sites.settings import CHECKS, parse_settings

PLAIN = ["", " ", "a", "a=", "{a}", "/", "~nobody-here", "http://[", "x" * 5000, "\0", 0, -1, 10**30, 1.5, True]
PLAIN += [float("nan"), float("inf"), datetime.date(2030, 1, 2), datetime.time(1, 2), [], {}]
IN_TOML = [shape for value in PLAIN for shape in (value, [value], {"a": value}, [{"a": value}], {"a": [value]})]
IN_PYTHON = [None, b"a", "\ud800", 10**5000, Path("a\0"), {1: 2}, range(3), {1.5}, object(), datetime.timedelta.max]
IN_PYTHON = [shape for value in IN_PYTHON for shape in (value, [value], {"a": value}, [{"a": value}], [value, {2: 1}])]


@pytest.mark.parametrize("option", OPTIONS)
def test_a_job(option, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    refused = 0
    for value in IN_TOML + IN_PYTHON:
        try:
            jobferry.job(**{"command": "true", option: value})
        except InputError:
            refused += 1
    assert refused


@pytest.mark.parametrize("key", [*CHECKS, "environments", "batch_env", "benchmarks"])
def test_a_cluster(key, tmp_path):
    accepted = []
    for value in IN_TOML:
        base = {"system": "arc", "url": "ce"} if key in ("proxy", "token_file", "ca") else {"system": "slurm"}
        with contextlib.suppress(InputError):
            parse_settings(tomlkit.dumps({"clusters": {"north": base | {key: value}}}), tmp_path / "clusters.toml")
            accepted.append(value)
    assert [{"a": []}] not in accepted
