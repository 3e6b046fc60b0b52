import textwrap

import pytest

from jobferry.describe.read import describe


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Reads text as a job file, with flags."""
    monkeypatch.chdir(tmp_path)

    def read_jobs(text, name="job.xrsl", **flags):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return describe([path.relative_to(tmp_path)], flags).jobs

    return read_jobs
