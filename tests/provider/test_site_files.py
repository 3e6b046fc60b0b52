"""Authorised users, software tags, storage bindings and host information."""

import os

import pytest

from tests.prerequisites import corpus_files

RULE = "GlueCEAccessControlBaseRule"
TAGS = "GlueHostApplicationSoftwareRunTimeEnvironment"


@pytest.fixture
def with_users(glue_ce, write):
    return lambda text, *more: glue_ce("-auth-users-from-grid-mapfile", "-grid-mapfile", write("map", text), *more)


def test_each_subject_becomes_one_rule(with_users):
    text = '# staff\n"/O=G/CN=A B" ab\n\n  "/O=G/CN=A B"\t.pool , ab # again\n/O=G/CN=c c\n"/CN=\\"Q\\" Å" q\n'
    assert with_users(text).ces["short"][RULE] == ["/O=G/CN=A B", "/O=G/CN=c", '/CN="Q" \\xC3\\x85']


def test_the_mapfile_replaces_static_users_but_not_vos(with_users, write):
    static = write("static", f"dn: GlueCEUniqueID=.*\n{RULE}: /CN=old\n{RULE}: VO:atlas\n")
    assert with_users('"/CN=new" n\n', "-static", static).ces["short"][RULE] == ["VO:atlas", "/CN=new"]


def test_the_mapfile_is_found_as_globus_finds_it(glue_ce, write, monkeypatch):
    monkeypatch.setenv("GRIDMAP", write("map", '"/CN=a" a\n'))
    assert glue_ce("-auth-users-from-grid-mapfile").ces["short"][RULE] == "/CN=a"
    assert RULE not in glue_ce().ces["short"]


def test_no_subject_adds_a_line(with_users):
    run = with_users('"/CN=a\x0b\x0c\x85\u2028dn: o=grid\\ndn: x" a\n')
    assert len(run.stdout.splitlines()) == len(with_users('"/CN=a" a\n').stdout.splitlines())


@pytest.mark.parametrize("line", ['"/CN=a a', '"VO:atlas" a', "/CN=A B c", '"" a', "\u201c/CN=a\u201d a"])
def test_a_bad_mapping_is_named(with_users, line):
    assert "map:2: expected a subject" in with_users(f'"/CN=ok" ok\n{line}\n').complaint


@pytest.mark.parametrize("path", corpus_files("gridmap/*"))
def test_real_mapfiles(with_users, path):
    assert with_users(path.read_text()).ces["short"][RULE] == path.read_text().split('"')[1::2]


def test_tags_from_a_file(glue_ce, write):
    run = glue_ce("-vo", write("tags", "# ours\nVO-a-1, VO-a-2\tVO-a-1\nVO-é-3 VO-a-4\x1b\n:odd"))
    assert run.subclusters["ce.example.org"][TAGS] == ["VO-a-1", "VO-a-2", ":odd"]
    assert run.stderr.count("tags:3: the tag") == 2


def test_one_vo_cannot_spoil_the_folder(glue_ce, write, tmp_path):
    write("info/atlas/atlas.list", "VO-atlas-1\n")
    write("info/atlas/atlas.list~", "VO-atlas-0\n")
    write("info/cms.list", "VO-cms-1")
    write("info/rogue/binary", b"\xff\xfe")
    (tmp_path / "info/rogue/link").symlink_to(tmp_path / write("secret", "password"))
    os.mkfifo(tmp_path / "info/rogue/pipe")
    run = glue_ce("-vo", "info")
    assert run.subclusters["ce.example.org"][TAGS] == ["VO-atlas-1", "VO-cms-1"]
    assert "info/rogue/binary:1: is not UTF-8" in run.stderr


def bound(run):
    return {
        (values["GlueCESEBindCEUniqueID"][0].rpartition("-")[2], values["GlueCESEBindSEUniqueID"][0]): values.get(
            "GlueCESEBindCEAccesspoint"
        )
        for _, values in run.entries
        if "GlueCESEBind" in values["objectClass"]
    }


@pytest.mark.parametrize(
    "arguments",
    [
        "bindings",
        "short|long se1 /data long se2",
        "long se2 short|long se1 /data",
        "long se2 -cesebind short|long se1 /data",
    ],
)
def test_bindings(glue_ce, write, arguments):
    write("bindings", "# queue SE directory\n'short|long'\tse1 /data\r\n\nlong se2  # no directory\n")
    run = glue_ce("-cesebind", *arguments.split())
    assert bound(run) == {("short", "se1"): ["/data"], ("long", "se1"): ["/data"], ("long", "se2"): None}
    groups = run.records("GlueCESEBindGroup", "GlueCESEBindGroupCEUniqueID")
    assert sorted(groups["ce.example.org:2119/jobmanager-pbs-long"]["GlueCESEBindGroupSEUniqueID"]) == ["se1", "se2"]


def test_a_binding_must_match_the_whole_name(glue_ce):
    run = glue_ce("-cesebind", "sho", "se1")
    assert bound(run) == {}
    assert "'sho' matches no queue" in run.stderr


@pytest.mark.parametrize("line", ["short", "short se /a b", "* se", "short /data", "short se1 se2"])
def test_a_bad_binding_is_named(glue_ce, write, line):
    assert "bindings:2: " in glue_ce("-cesebind", write("bindings", f"long se\n{line}\n")).complaint


def test_host_information_comes_last(glue_ce, script):
    run = glue_ce("-host-info-bin", script("info", r"printf 'dn: GlueHostUniqueID=a,o=grid\nGlueHostName: a'"))
    assert run.stdout.endswith("\n\ndn: GlueHostUniqueID=a,o=grid\nGlueHostName: a\n\n")


@pytest.mark.parametrize(
    "text",
    ["echo 'dn: a=b'; echo 'c: d'; exit 1", "echo oops", "echo 'dn: a=b'", r"printf 'dn: a=b\nc: \377'", "sleep 60"],
)
def test_faulty_host_information_publishes_nothing(glue_ce, script, text):
    assert "/info" in glue_ce("-host-info-bin", script("info", text), "-timeout", "1").complaint
