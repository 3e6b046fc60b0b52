"""Tokens, keys and the values of --env appear in no log, message or process list."""

import pytest

from tests.trust.watching import SECRET, holding, process_list, told_of


def test_a_bearer_token_goes_only_into_its_header(user, serve, authority):
    server = serve(lambda path: (401, b""))
    user.configure("ce", system="arc", url=server.url, ca=str(authority.trusted))
    user.environment["BEARER_TOKEN"] = SECRET
    with process_list() as seen:
        told = told_of(user, "-v clusters", "clusters --json", "-v submit -- true")
    assert {headers["Authorization"] for _, _, headers, _ in server.requests} == {f"Bearer {SECRET}"}
    user.environment["BEARER_TOKEN"] = f"Bearer {SECRET}"
    told += told_of(user, "submit -- true")
    assert "must be one word" in told[-1]
    kept = [path.read_text(errors="replace") for path in user.home.rglob("*") if path.is_file()]
    assert holding(SECRET, [*seen, *told, *kept]) == []


@pytest.mark.xdist_group("arc")
def test_arc_keeps_no_value_and_no_key_in_its_records(user, arc_ce):
    user.environment |= {name: arc_ce.client_environment[name] for name in ("X509_USER_PROXY", "X509_CERT_DIR")}
    user.configure("ce", system="arc", url=arc_ce.url)
    key = arc_ce.proxy.read_text().partition("PRIVATE KEY-----")[2].split()[3]
    user.write("job.xrsl", f'&(executable=/usr/bin/printenv)(arguments=KEY)(gmlog=log)(environment=(KEY "{SECRET}"))')
    with process_list() as seen:
        run = user("-v", "run", "job.xrsl")
    assert run.stdout == f"{SECRET}\n"
    files = [path for path in arc_ce.folder.rglob("*") if path.is_file() and not path.is_symlink()]
    records = [path for path in files if path.suffix in (".log", ".errors", ".description", ".grami")]
    assert {".log", ".errors"} <= {path.suffix for path in records}
    texts = [*seen, run.stderr, user.results()["log/errors"], *(path.read_text(errors="replace") for path in records)]
    assert holding(SECRET, texts) == holding(key, texts) == []
