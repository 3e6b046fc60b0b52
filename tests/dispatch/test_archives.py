"""Our tar streams, held against the real programs."""

import io
import os
import random
import shutil
import subprocess
import tarfile

import pytest

from jobferry.dispatch.inputs.archive import Archive, header
from jobferry.dispatch.results.destination import Destination, drop_abandoned_parts
from jobferry.dispatch.results.unpacking import LARGEST_HELD_BYTES, members
from jobferry.model.errors import ClusterError
from jobferry.sites.shell import Shell
from jobferry.sites.site import script

FILES = {
    name: random.Random(size).randbytes(size)
    for name, size in {
        "empty": 0,
        "n" * 96: 511,
        "n" * 97: 512,
        "n" * 98: 513,
        "n" * 99: LARGEST_HELD_BYTES,
        "n" * 255: LARGEST_HELD_BYTES + 1,
        "\udcff" * 99: 1,
        "a\\c\\0101 %s\n'é": 1,
    }.items()
}


@pytest.fixture(params=["tar", "bsdtar"])
def shell(request, tmp_path_factory):
    if not (program := shutil.which(request.param)):
        pytest.skip(f"{request.param} is not installed")
    ((folder := tmp_path_factory.mktemp("bin")) / "tar").symlink_to(program)
    return Shell(bin_path=str(folder), functions=script("remote.sh"))


def write_files(stream):
    archive = Archive(stream)
    with archive.top_folder("top"):
        for name, content in FILES.items():
            archive.file(name, content)
        archive.link("link", "n" * 255)
    archive.close()


def read_files(stream):
    return {
        os.fsdecode(member.name): member.content if isinstance(member.content, bytes) else member.content.read()
        for member in members(stream)
    }


def test_files_come_back_as_they_were_sent(shell, tmp_path):
    assert shell.upload(["jf_unpack", str(tmp_path), "top"], write_files).status == 0
    assert (tmp_path / "top/link").read_bytes() == FILES["n" * 255]
    subprocess.run(["truncate", "-s", "100000", tmp_path / "top/sparse"], check=True)
    expected = {f"./{name}": content for name, content in FILES.items()} | {"./sparse": bytes(100_000)}
    names, found = "".join(name.replace("\\", "\\\\") + "\\0000" for name in expected), {}
    assert shell.download(["jf_pack", f"{tmp_path}/top", names], lambda s: found.update(read_files(s))).status == 0
    assert found == expected


@pytest.mark.parametrize("size", [8**11 - 1, 8**11, 2**50])
def test_sizes_beyond_the_octal_field(size):
    block = header(b"huge", size, 0o600)
    assert tarfile.TarInfo.frombuf(block, "utf-8", "strict").size == size
    assert next(members(io.BytesIO(block))).size == size


def test_a_stream_that_is_cut_or_damaged_is_refused():
    write_files(stream := io.BytesIO())
    whole = stream.getvalue()
    cut = [whole[:length] for length in range(0, len(whole) - 1024, 1777)]
    damaged = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(512) if at not in (154, 155)]
    for content in cut + damaged:
        with pytest.raises(ClusterError):
            read_files(io.BytesIO(content))


def test_a_new_folder_of_results_appears_whole(tmp_path):
    destination = Destination(f"{tmp_path}/1", 1, {}, print)
    destination.write_soon("a", b"x")
    destination.write_soon("inner/b", b"y")
    assert not (tmp_path / "1").exists()
    destination.settle()
    assert [path.name for path in tmp_path.iterdir()] == ["1"]
    assert {path: open(path, "rb").read() for path in destination.known} == {  # noqa: PTH123, SIM115
        bytes(tmp_path / "1/a"): b"x",
        bytes(tmp_path / "1/inner/b"): b"y",
    }


def test_or_joins_one_that_was_made_meanwhile(tmp_path):
    destination = Destination(f"{tmp_path}/1", 1, {}, print)
    destination.write_soon("a", b"job's")
    (tmp_path / "1").mkdir()
    (tmp_path / "1/a").write_text("mine")
    destination.settle()
    found = {str(path.relative_to(tmp_path)): path.read_text() for path in tmp_path.glob("*/*")}
    assert found == {"1/a": "mine", "1/a.fetched-1": "job's"}


def test_only_a_killed_fetch_s_hidden_folders_are_removed(tmp_path):
    (dead := subprocess.Popen(["true"])).wait()
    for pid in (dead.pid, os.getpid()):
        (tmp_path / f".jobferry-{pid}-0.part/inner").mkdir(parents=True)
    drop_abandoned_parts(bytes(tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == [f".jobferry-{os.getpid()}-0.part"]
