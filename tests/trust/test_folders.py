"""`fetch` writes only inside its folder, and `clean` removes only what jobferry made."""

import shutil
import tarfile

import pytest


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_text() for path in folder.rglob("*")}


@pytest.fixture
def precious(tmp_path):
    """A folder of the user's own, with names in it that jobferry uses too."""
    for name in ("1/data", "1/work/data", "jobs/1/data", "checkpoints/1/data", "data"):
        (tmp_path / "precious" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "precious" / name).write_text("mine")
    before = contents(tmp_path / "precious")
    yield tmp_path / "precious"
    assert contents(tmp_path / "precious") == before


def test_links_in_an_archive_lead_nowhere(user, tmp_path, precious):
    user("submit", "--", "sh", "-c", "mkdir out; for name in out/data soft hard pipe; do echo x > $name; done")
    user("wait", 1)
    out, work = next(user.home.rglob("out")), "./jobs/1/work"
    links = [
        ("out", tarfile.SYMTYPE, precious),
        ("soft", tarfile.SYMTYPE, precious / "data"),
        ("hard", tarfile.LNKTYPE, precious / "data"),
        ("pipe", tarfile.FIFOTYPE, ""),
    ]
    with tarfile.open(tmp_path / "reply.tar", "w", format=tarfile.GNU_FORMAT) as archive:
        for name, kind, target in links:
            member = tarfile.TarInfo(f"{work}/{name}")
            member.type, member.linkname = kind, str(target)
            archive.addfile(member)
        archive.add(out / "data", f"{work}/out/data")
    user.configure("local", bin_path=user.stand_in("tar", f"cat {tmp_path}/reply.tar"))
    assert "did not arrive" in user("fetch", 1, status=1).stderr
    assert contents(user.folder / "jobferry-out/1/1") == {"out": False, "out/data": "x\n", "stdout": "", "stderr": ""}


def test_a_listing_cannot_name_a_file_elsewhere(user, precious):
    user("submit", "--", "true")
    user("wait", 1)
    up = "../" * 30 + str(precious).lstrip("/")
    names = ["work/fine", f"work/{up}/new", f"work/{precious}/new", f"listed/{up}/new", f"listed/{precious}/new"]
    entries = [f"ejobs/1/{name}" for name in names] + [f"e{precious}/new", f"ejobs/../{up}/new"]
    user.configure("local", bin_path=user.stand_in("xargs", "cat >/dev/null; printf '%s\\0' " + " ".join(entries)))
    user("fetch", 1)
    assert contents(user.folder / "jobferry-out") == {"1": False, "1/1": False, "1/1/fine": ""}


def test_folders_that_are_too_deep_do_not_stop_the_rest(user):
    user("submit", "--", "sh", "-c", f"mkdir -p {'a/' * 1100}; echo x > {'a/' * 1100}deep; echo x > near")
    user("wait", 1)
    assert "too deep" in user("fetch", 1, status=1).stderr
    assert (user.folder / "jobferry-out/1/1/near").exists()
    user("clean", 1, "--force")


@pytest.mark.parametrize("name", ["a b", "*", '-rf it\'s "$(x)" é;[a-z]/'])
def test_a_work_folder_may_hold_other_things(user, tmp_path, name):
    for neighbour in ("a", "b", name):
        for thing in ("notes", "1", "1-results/data", "cache-old/data", "kept/data"):
            (path := tmp_path / "scratch" / neighbour / thing).parent.mkdir(parents=True, exist_ok=True)
            path.write_text("mine")
    before = contents(tmp_path / "scratch")
    user.configure("local", workdir=f"{tmp_path}/scratch/{name}")
    user("run", "--input", user.write("in", "text"), "--", "cp", "in", "out")
    assert contents(tmp_path / "scratch") != before
    user("clean", 1)
    assert contents(tmp_path / "scratch") == before


def test_links_that_a_job_left_are_not_followed(user, precious):
    script = f"mkdir shut; ln -s {precious} folder; ln -s {precious} shut/folder; ln {precious}/data hard; chmod 0 shut"
    user("submit", "--", "sh", "-c", script)
    user("wait", 1)
    user("clean", 1, "--force")
    assert not list(user.home.glob("work/*"))


@pytest.mark.parametrize("place", ["*/*/jobs/1", "*/*/jobs", "*/*/jobs/..", "*/checkpoints/.."])
def test_a_folder_that_became_a_link_is_not_followed(user, precious, place):
    user("submit", "--checkpoint", "state", "--each", "n=1,2", "--", "true")
    user("wait", 1)
    folder = next(user.home.glob(f"work/{place}")).resolve()
    shutil.rmtree(folder)
    folder.symlink_to(precious)
    user("clean", "1.1", "--force")
    user("clean", 1, "--force")
    assert not list(user.home.glob("work/*"))


def test_an_existing_folder_stays(user, precious):
    user("run", "--chdir", precious, "--output", "data", "--", "touch", "data")
    user("clean", 1)
    assert user.results()["data"] == "mine"
