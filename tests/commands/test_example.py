import subprocess
import sys
from pathlib import Path

import pytest

from testbed import slurm
from tests.prerequisites import need_programs


@pytest.mark.parametrize(("flags", "places"), [(["--local"], ["this machine"] * 3), ([], ["idle", "idle", "small"])])
def test_the_readmes_example(flags, places):
    if not flags:
        need_programs(*slurm.PROGRAMS)
    tour = [sys.executable, "-m", "examples.tour", *flags]
    shown = subprocess.check_output(tour, cwd=Path(__file__).parents[2], text=True, timeout=120)
    assert sorted(line.partition(" on ")[2] for line in shown.splitlines() if line.startswith("counted")) == places
    assert "3 ticket" in shown
