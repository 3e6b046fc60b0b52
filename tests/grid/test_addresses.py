import pytest

from jobferry.grid.indexes import index_url, read_giislist
from jobferry.model.errors import InputError

USUAL = "ldap://index.example.org:2135/mds-vo-name=Top,o=grid"


@pytest.mark.parametrize(
    ("written", "url"),
    [
        ("ldap://index.example.org:2135/Mds-Vo-name=Top,O=Grid", USUAL),
        ("LDAP://Index.Example.org/O=Grid/Mds-Vo-name=Top/", USUAL),
        ("index.example.org/o=grid, mds-vo-name=Top", USUAL),
        (" ldap://index.example.org/Mds-Vo-name%3DTop,%20o=grid ", USUAL),
        ("ldap://[::1]:2170", "ldap://[::1]:2170/o=grid"),
        ("ldap://h/GLUE2DomainID=a/b c,o=glue", "ldap://h:2135/glue2domainid=a%2Fb%20c,o=glue"),
        (r"ldap://h/mds-vo-name=a\,b,o=grid", "ldap://h:2135/mds-vo-name=a%5C,b,o=grid"),
    ],
)
def test_spellings(written, url):
    assert index_url(written) == index_url(url) == url


@pytest.mark.parametrize(
    "written",
    [
        "",
        "https://h/o=grid",
        "ldapi://h",
        "ldap:///o=grid",
        "h:0",
        "h:70000",
        "h:x",
        "me@h",
        "h/grid",
        "h/o=",
        "a b",
        "h?x",
    ],
)
def test_bad_addresses(written):
    with pytest.raises(InputError, match="not the address of an index"):
        index_url(written)


def test_giislist(tmp_path):
    path = tmp_path / "giislist"
    path.write_bytes(f"\ufeff# ours\r\n\r\n  {USUAL}  # first\r\nb\r\n{USUAL.upper()}".encode())
    assert read_giislist(path) == [USUAL, "ldap://b:2135/o=grid"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("a\n\nhttp://b\n", "giislist:3: not the address"),
        (f"{USUAL} {USUAL}\n", "giislist:1: not the address"),
        (f"{USUAL},{USUAL}\n", "giislist:1: not the address"),
        ("# none\n", "giislist: lists no index"),
    ],
)
def test_bad_giislist(tmp_path, text, complaint):
    (tmp_path / "giislist").write_text(text)
    with pytest.raises(InputError, match=complaint):
        read_giislist(tmp_path / "giislist")
