import html
import json
import re
import shutil

import pytest
import urllib3

from testbed.daemons import until
from tests.prerequisites import need_programs

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


class Served:
    """A running `jobferry dashboard`."""

    def __init__(self, process):
        self.process = process
        told = json.loads(process.stdout.readline() or pytest.fail(process.stderr.read()))
        self.link, self.port = told["url"], told["port"]
        self.address, self.token = self.link.split("/#token=")

    def request(self, path, method="GET", **headers):
        headers = {"Authorization": f"Bearer {self.token}"} | headers
        return urllib3.request(method, self.address + path, headers=headers, retries=False, timeout=60)

    def text(self, path):
        markup = self.request(f"/live{path}").data.decode()
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())

    def await_text(self, path, wanted):
        try:
            until(lambda: wanted in self.text(path), repr(wanted), timeout_s=45)
        except TimeoutError:
            pytest.fail(f"{wanted!r} is not in: {self.text(path)}")


@pytest.fixture
def dashboard(user):
    """Call it to start one."""
    processes = []

    def start():
        processes.append(user.start("dashboard", "--json"))
        return Served(processes[-1])

    yield start
    for process in processes:
        process.terminate()
        assert "Traceback" not in process.communicate(timeout=30)[1]


@pytest.fixture(scope="module")
def browser():
    need_programs("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)


@pytest.fixture
def page(browser):
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    with browser.new_context() as context:
        yield context.new_page()
