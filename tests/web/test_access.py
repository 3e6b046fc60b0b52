"""Who gets an answer, and where the token goes."""

import signal
import subprocess
import sys
from pathlib import Path

import urllib3

from testbed.daemons import free_port, until


def test_only_reading_by_the_tokens_holder_from_its_own_page_is_answered(user, dashboard):
    user("run", "--name", "private", "--", "echo", "private")
    served = dashboard()
    served.await_text("/", "private")
    refusals = [
        (401, {"Authorization": ""}),
        (401, {"Authorization": f"Bearer {served.token[:-1]}"}),
        (401, {"Authorization": "Bearer é"}),
        (403, {"Host": f"localhost.example:{served.port}"}),
        (403, {"Origin": "http://127.0.0.1:1"}),
        (403, {"Origin": "null"}),
        *((405, {"method": method}) for method in ("POST", "PUT", "DELETE", "OPTIONS")),
    ]
    for path in ("/live/", "/live/1", "/live/1.1", "/live/1.1/log"):
        for status, how in [(200, {"Origin": served.address}), (200, {"Host": "localhost:8750"}), *refusals]:
            response = served.request(path, **how)
            assert (response.status, b"private" in response.data) == (status, status == 200), (path, how)
            assert response.headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")
    assert b"private" not in served.request("/1").data

    for path in ("/9", "/1.2", "/x", "/1?after=-1", f"/1?after={'9' * 30}", "/1?state=x", "/?period=x", "/1.2/log"):
        assert served.request(f"/live{path}").status == 404, path
    assert "There is no submission 9" in served.text("/9")


def test_the_token_is_in_no_log_and_no_command_line(user):
    opened, port = user.folder / "opened", free_port()
    user.environment["BROWSER"] = user.stand_in("browser", f'echo "$@" > {opened}') + "/browser"
    process = user.start("dashboard", "--open", "--port", port)
    try:
        until(lambda: opened.exists() and opened.read_text(), "the browser")
        file = Path(opened.read_text().strip().removeprefix("file://"))
        token = file.read_text().partition("#token=")[2].partition('"')[0]
        headers = {"Authorization": f"Bearer {token}"}
        assert urllib3.request("GET", f"http://127.0.0.1:{port}/live/", headers=headers, timeout=60).status == 200
        assert file.stat().st_mode & 0o077 == 0
        assert token not in subprocess.check_output(["ps", "-ww", "-o", "args=", "-p", str(process.pid)], text=True)
        assert "choose another" in user("dashboard", "--port", port, status=1).stderr
    finally:
        process.send_signal(signal.SIGINT)
        stdout, stderr = process.communicate(timeout=30)
    assert (process.returncode, stdout) == (130, f"http://127.0.0.1:{port}/\n")
    assert str(file) in stderr
    assert token not in stderr
    assert "Traceback" not in stderr
    assert not file.exists()


def test_without_the_extra_it_says_what_to_install(user):
    program = "import sys; sys.modules['uvicorn'] = None; from jobferry.cli.main import main; main(['dashboard'])"
    done = subprocess.run([sys.executable, "-c", program], env=user.environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert "needs uvicorn" in done.stderr
    assert "[dashboard]" in done.stderr
