"""What some tests need from outside the repository. They skip without it, except where it is required."""

import os
from pathlib import Path

import pytest

from testbed.daemons import missing

CORPUS = Path(__file__).resolve().parents[2] / "shared" / "corpus"


def unavailable(reason):
    if os.environ.get("JOBFERRY_REQUIRE_SERVERS"):
        pytest.fail(f"{reason}, and JOBFERRY_REQUIRE_SERVERS is set", pytrace=False)
    pytest.skip(reason)


def need_programs(*programs):
    if absent := missing(programs):
        unavailable(f"not installed: {', '.join(absent)}")


def corpus_files(pattern):
    """For `parametrize`. The corpus is other people's files, so it lies beside the checkout or nowhere."""
    if not CORPUS.is_dir():
        return [pytest.param(None, marks=pytest.mark.skip(reason="../shared/corpus is not beside this checkout"))]
    files = sorted(CORPUS.glob(pattern))
    assert files, f"nothing in the corpus matches {pattern}"
    return [pytest.param(path, id=path.name) for path in files]
