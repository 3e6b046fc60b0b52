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


@pytest.mark.parametrize(
    ("setup", "runs"),
    [
        ("false\nexport A=1", False),
        ("export A=1; [ -e /none ] && true", True),
        ("module() { false; true; }; module; . {file}; false || true; [ -e /none ] && true; export A=1", True),
    ],
)
def test_any_command_of_the_set_up_that_fails_keeps_the_job_from_starting(user, setup, runs):
    user.configure("local", setup=setup.replace("{file}", str(user.write("sourced", "false\ntrue\n"))))
    done = user("run", "--", "printenv", "A", status=0 if runs else 1)
    assert done.stdout == "1\n" if runs else "set-up failed: 'false' ended with status 1" in done.stderr
