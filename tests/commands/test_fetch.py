import io
import tarfile


def test_fetch_never_overwrites_what_the_user_made_or_changed(user):
    user("submit", "--", "sh", "-c", "echo job > made; echo job > changed; echo job > deleted; echo job > linked")
    user("wait", 1)
    folder = user.write("jobferry-out/1/1/made", "mine").parent
    (folder / "linked").symlink_to(user.write("elsewhere", "mine"))
    assert "the job's file is made.fetched-1" in user("fetch", 1).stderr
    (folder / "changed").write_text("edited")
    (folder / "deleted").unlink()
    user("fetch", 1)
    assert "nothing new" in user("fetch", 1).stdout
    kept = {"made": "mine", "linked": "mine", "changed": "edited", "stdout": "", "stderr": ""}
    fetched = dict.fromkeys(["made.fetched-1", "linked.fetched-1", "changed.fetched-1", "deleted"], "job\n")
    assert user.results() == kept | fetched


def test_a_retry_replaces_the_failed_attempts_files(user):
    user("run", "--", *user.counted(f"n=$(wc -l < {user.tally}); echo $n; touch try$((n)); [ $n -eq 2 ]"), status=1)
    user("retry", 1)
    user("wait", 1)
    user("fetch", 1)
    assert user.results() == {"stdout": "2\n", "stderr": "", "try2": ""}


def test_only_to_and_all(user):
    user("submit", "--output", "out", "--", "sh", "-c", "mkdir out; touch out/a.csv out/b.log undeclared")
    user("wait", 1)
    user("fetch", 1, "--only", "*.csv", "--to", "some where")
    assert [path.name for path in (user.folder / "some where/1/1").rglob("*.*")] == ["a.csv"]
    user("fetch", 1, "--all")
    assert user.results().keys() == {"stdout", "stderr", "out/a.csv", "out/b.log", "undeclared"}


def test_links_and_a_file_called_stdout(user):
    script = "echo said; echo file >stdout; mkdir d; echo x >d/f; ln d/f hard; ln -s d/f soft; ln -s d dir; ln -s no a"
    user("run", *(f"--output={name}" for name in ("stdout", "hard", "soft", "dir")), "--", "sh", "-c", script)
    links = dict.fromkeys(["hard", "soft", "dir/f"], "x\n")
    assert user.results() == {"stdout": "file\n", "jobferry.stdout": "said\n", "stderr": ""} | links


def test_a_link_to_a_folder_above_is_not_followed_for_ever(user):
    user("run", "--output", "out", "--", "sh", "-c", "mkdir out; ln -s . out/latest; echo 1 > out/r")
    assert user.results().keys() == {"stdout", "stderr", "out/r"}
    assert "latest is a link to a folder" in user("run", "--", "sh", "-c", "mkdir run; ln -s run latest").stderr


def test_clean_keeps_the_only_copy_unless_forced(user):
    user("submit", "--", "sh", "-c", "echo precious > result")
    user("wait", 1)
    user("clean", 1, status=1)
    user("fetch", 1, "--only", "stdout")
    user("clean", 1, status=1)
    user("fetch", 1)
    user.write("jobferry-out/1/1/result", "overwritten")
    assert "only on the cluster" in user("clean", 1, status=1).stderr
    user("clean", 1, "--force")
    assert not list(user.home.glob("work/*"))
    assert "were cleaned" in user("fetch", 1, status=1).stderr


def test_a_purged_output_is_reported(user):
    user("submit", "--output", "result", "--", "touch", "result")
    user("wait", 1)
    next(user.home.rglob("result")).unlink()
    assert "result is no longer on local" in user("fetch", 1, status=1).stderr


def test_only_files_that_were_asked_for_are_written(user, tmp_path):
    user("submit", "--output", "out", "--", "sh", "-c", "mkdir out; echo x > out/fine")
    user("wait", 1)
    asked = "./jobs/1/work/out"
    with tarfile.open(tmp_path / "reply.tar", "w", format=tarfile.GNU_FORMAT) as archive:
        for name in (f"{asked}/fine", f"{asked}/../../../../escaped", "../escaped", f"{tmp_path}/escaped"):
            archive.addfile(tarfile.TarInfo(name), io.BytesIO())
    user.configure("local", bin_path=user.stand_in("tar", f"cat {tmp_path}/reply.tar"))
    user("fetch", 1, status=None)
    assert "out/fine" in user.results()
    assert not list(tmp_path.rglob("escaped"))


def test_a_sweep_names_the_index_that_it_cannot_write(user):
    user("submit", "--each", "n=1..2", "--", "true")
    user("wait", 1)
    user.write("file", "")
    complaint = user("fetch", 1, "--to", "file/out", status=1).stderr
    assert f"cannot write {user.folder}/file/out/1/index.csv: Not a directory" in complaint


def test_a_partial_fetch_says_what_arrived(user):
    user("submit", "--", "sh", "-c", "mkdir sub; echo >sub/lost; echo >zz")
    user("wait", 1)
    (user.folder / "jobferry-out/1/1").mkdir(parents=True)
    user.write("jobferry-out/1/1/sub", "mine")
    assert "Part of the results is in jobferry-out/1/1" in user("fetch", 1, status=1).stdout
