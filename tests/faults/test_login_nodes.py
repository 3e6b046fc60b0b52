"""What sites do between ssh and the batch system, each on a real sshd."""

import os
import random
import shutil
import subprocess

import pytest

from testbed.login import LoginNode
from testbed.private import can_mount_privately
from tests.prerequisites import need_programs, unavailable
from tests.user import COMMANDS


@pytest.fixture
def enter(request, user, bed):
    """Gives the user `north`, by way of a new login node."""

    def entered(settings="", mounts="", **configured):
        if mounts and not can_mount_privately():
            unavailable("there are no private mount namespaces")
        node = LoginNode(bed.clusters["north"], settings, mounts).__enter__()
        request.addfinalizer(node.__exit__)
        user.add(bed, "north", ssh_options=node.ssh_options, **configured)
        return node

    return entered


def carry_a_file_there_and_back(user):
    (user.folder / "there").write_bytes(content := random.Random(1).randbytes(200_000))
    assert user("run", "--input", "there", "--", "sh", "-c", "cp there back; echo 'done!'").stdout == "done!\n"
    assert (user.folder / "jobferry-out/1/1/back").read_bytes() == content


def type_at_prompt(user, answer, *arguments):
    ours, theirs = os.openpty()
    command = [COMMANDS / "jobferry", *arguments]
    process = subprocess.Popen(command, env=user.environment, preexec_fn=lambda: os.login_tty(theirs))
    os.close(theirs)
    shown = b""
    while b"Password:" not in shown:
        shown += os.read(ours, 1000)
    os.write(ours, f"{answer}\n".encode())
    assert process.wait(60) == 0
    os.close(ours)


def test_a_one_time_code_is_asked_for_once_and_only_by_login(user, bed, enter):
    if os.getuid():
        unavailable("sshd uses PAM only as root")
    code = user.write("code", "492817")
    check = user.write("check", f'[ "$(/bin/tr -d \'\\000\')" = "$(/bin/cat {code})" ] && /bin/rm {code}')
    rules = "".join(f"{stage} required pam_permit.so\n" for stage in ("auth", "account", "session"))
    pam = user.write("pam/sshd", f"auth requisite pam_exec.so expose_authtok /bin/sh {check}\n{rules}").parent
    key_and_code = """
        UsePAM yes
        KbdInteractiveAuthentication yes
        PermitRootLogin yes
        AuthenticationMethods publickey,keyboard-interactive
    """
    node = enter(key_and_code, f"mount --bind {pam} /etc/pam.d")
    user.add(bed, "south")
    where = ("--", "sh", "-c", "echo $SLURM_CLUSTER_NAME")
    elsewhere = user("run", *where)
    assert (elsewhere.stdout, "north is left out: needs login" in elsewhere.stderr) == ("south\n", True)
    assert "try on a terminal" in user("clusters", "login", "north", status=1).stderr

    type_at_prompt(user, "492817", "clusters", "login", "north")
    assert not code.exists()
    assert user("run", "--cluster", "north", *where).stdout == "north\n"
    user("clusters", "login", "north")
    assert node.logins == 1


def test_banners_and_chatty_start_up_files_change_nothing(user, enter):
    banner = user.write("banner", "Permission denied (to strangers)\nSubmitted batch job 1\n")
    chatter = "echo 1234; printf 'quota: 99%%'; printf 'no line end' >&2"
    enter(f'Banner {banner}\nForceCommand {chatter}; sh -c "$SSH_ORIGINAL_COMMAND"; echo Goodbye; echo Bye >&2')
    carry_a_file_there_and_back(user)


@pytest.mark.parametrize("shell", ["tcsh", "fish"])
def test_the_login_shell_need_not_read_sh(user, enter, shell):
    need_programs(shell)
    enter(f'ForceCommand exec {shutil.which(shell)} -c "$SSH_ORIGINAL_COMMAND"')
    carry_a_file_there_and_back(user)


def test_module_is_defined_only_in_a_login_shell(user, bed, enter):
    home = user.write("their-home/.bash_profile", 'function module { export LOADED="$2"; }').parent
    enter(f"SetEnv SLURM_CONF={bed.clusters['north'].environment['SLURM_CONF']} HOME={home}", setup="module load gcc")
    assert user("run", "--", "sh", "-c", "echo $LOADED").stdout == "gcc\n"


def test_a_burst_of_commands_makes_one_connection(user, enter):
    node = enter("MaxStartups 1")
    clients = [user.start("submit", "--", *user.counted()) for _ in range(6)]
    assert [client.communicate()[1] for client in clients] == [""] * 6
    user("wait")
    assert (len(user.starts()), node.logins, "MaxStartups" in node.log) == (6, 1, False)


def test_each_command_may_land_on_another_node(user, bed, enter):
    """A node has a /tmp of its own, and goes down with all its processes after one command."""
    own_tmp = f"""
        mkdir own && mount -t tmpfs own own
        for shared in "$PWD" {bed.top} {user.folder.parent}; do
            mkdir -p "own${{shared#/tmp}}" && mount --bind "$shared" "own${{shared#/tmp}}"
        done
        mount --rbind own /tmp
    """
    user.write("there", "carried")
    submit = ("submit", "--input", "there", "--", *user.counted("cp there back"))
    for command in (submit, ("wait", 1), ("fetch", 1), ("clean", 1)):
        node = enter(mounts=own_tmp)
        user(*command)
        assert node.logins == 1
        node.__exit__()
    assert (user.results()["back"], user.starts()) == ("carried", ["1.1"])
