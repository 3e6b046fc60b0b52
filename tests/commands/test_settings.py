from pathlib import Path

import pytest

from jobferry.model.errors import InputError
from jobferry.sites.settings import parse_settings


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('acount = "x"', ":3: unknown key 'acount'; did you mean 'account'"),
        ('poll_interval = "often"', ":3: poll_interval: 'often' is not a duration"),
        ('ssh = "-oProxyCommand=x"', ":3: ssh: .* is not a host or alias"),
        ('[clusters.north.environments]\nPYTHON-3.12 = "x"', ":4: .* must be in quotes"),
        ("[clusters.south]", ":3: the cluster 'south' needs a system"),
        ('[clusters.south]\nsystem = "slrum"', ":4: .*did you mean 'slurm'"),
        ("[cluster.south]", ":3: unknown key 'cluster'; did you mean 'clusters'"),
    ],
)
def test_errors_give_file_line_and_cause(lines, message):
    with pytest.raises(InputError, match=f"^clusters.toml{message}"):
        parse_settings(f'[clusters.north]\nsystem = "slurm"\n{lines}\n', Path("clusters.toml"))


def test_only_variables_are_expanded_in_workdir(user, tmp_path):
    user.environment["TOP"] = str(tmp_path)
    user.configure("local", workdir="${TOP}/a $(touch pwned) 'b' %j")
    assert user("run", "--", "pwd").stdout.startswith(f"{tmp_path}/a $(touch pwned) 'b' %j/")
    user.configure("local", workdir="$NOT_SET/work")
    assert "NOT_SET" in user("run", "--", "pwd", status=1).stderr
