import base64
import json
import os
import subprocess
import sys

import pytest

from jobferry.model.errors import ClusterError
from jobferry.sites.arc import places
from jobferry.sites.arc.credentials import find_credential
from tests.prerequisites import need_programs


@pytest.fixture(autouse=True)
def no_credentials(monkeypatch, tmp_path):
    monkeypatch.setattr(places, "SHARED_FOLDER", tmp_path)
    for name in ("X509_USER_PROXY", "BEARER_TOKEN", "BEARER_TOKEN_FILE", "XDG_RUNTIME_DIR"):
        monkeypatch.delenv(name, raising=False)


def written(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(content)
    return path


def test_subject_is_the_owners(authority, tmp_path):
    found = find_credential(authority.proxy(tmp_path / "proxy", user="Zoë"))
    assert (found.subject, found.vo) == (r"/DC=test/O=Bed/CN=Zo\xC3\xAB", None)


def test_vo_of_a_voms_proxy(authority, proxy, tmp_path):
    need_programs("voms-proxy-fake")
    host = authority.host(tmp_path / "host")
    options = {"cert": proxy.path, "key": proxy.path, "hostcert": host, "hostkey": host, "out": tmp_path / "voms"}
    options |= {"certdir": authority.trusted, "voms": "demo.vo", "fqan": "/demo.vo", "uri": "localhost:15000"}
    words = [word for name, value in options.items() for word in (f"-{name}", value)]
    subprocess.run(["voms-proxy-fake", "-rfc", "-hours", "1", *words], check=True)
    found = find_credential(tmp_path / "voms")
    assert (found.subject, found.vo) == ("/DC=test/O=Bed/CN=tester", "demo.vo")


def test_reading_the_subject_loads_no_http_library(proxy):
    code = (
        "import sys, jobferry.sites.arc.credentials as c; print(c.find_credential().subject, 'urllib3' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], env={"X509_USER_PROXY": proxy.path}, text=True)
    assert printed == "/DC=test/O=Bed/CN=tester False\n"


def test_order_of_discovery(authority, proxy, monkeypatch, tmp_path):
    with pytest.raises(ClusterError, match=r"no proxy at .* and no bearer token"):
        find_credential()
    written(tmp_path / f"bt_u{os.geteuid()}", "shared\n")
    assert find_credential().secret == "shared"
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(written(tmp_path / f"run/bt_u{os.geteuid()}", "runtime").parent))
    assert find_credential().secret == "runtime"
    usual = authority.proxy(tmp_path / f"x509up_u{os.geteuid()}")
    assert find_credential().path == usual
    monkeypatch.setenv("BEARER_TOKEN_FILE", str(written(tmp_path / "named", "named")))
    assert find_credential().secret == "named"
    monkeypatch.setenv("BEARER_TOKEN", " variable ")
    assert find_credential().secret == "variable"
    monkeypatch.setenv("X509_USER_PROXY", str(proxy.path))
    assert find_credential().path == proxy.path
    assert find_credential(token=written(tmp_path / "given", "given")).secret == "given"


def test_unusable_proxies_name_the_cause(authority, proxy, tmp_path):
    certificate, end, rest = proxy.path.read_text().partition("-----END CERTIFICATE-----\n")
    expired = authority.proxy(tmp_path / "old", hours=-1)
    causes = {
        tmp_path / "absent": "cannot read the proxy .*absent: No such file",
        tmp_path: "cannot read the proxy .*: Is a directory",
        written(tmp_path / "text", "hello"): "no readable certificate",
        written(tmp_path / "keyless", certificate + end): "no unencrypted private key",
        written(tmp_path / "mixed", rest): "does not belong to its certificate",
        expired: r"expired at \d{4}-",
    }
    for path, cause in causes.items():
        with pytest.raises(ClusterError, match=cause):
            find_credential(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "does not hold a bearer token"),
        ("secret\nHost: other", "does not hold a bearer token"),
        (
            f"secret.{base64.urlsafe_b64encode(json.dumps({'exp': 86400}).encode()).decode().rstrip('=')}.c",
            "1970-01-02",
        ),
    ],
)
def test_unusable_tokens_name_the_cause_but_not_the_secret(tmp_path, content, cause):
    with pytest.raises(ClusterError, match=cause) as caught:
        find_credential(token=written(tmp_path / "token", content))
    assert "secret" not in str(caught.value).replace(str(tmp_path), "")
