"""The manual's examples run, and its links, flags and files are real."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from jobferry.cli.examples import EXAMPLES
from jobferry.cli.main import main
from jobferry.describe.toml import read_toml
from jobferry.sites.settings import parse_settings
from tests.user import COMMANDS

TOP = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(TOP)): path.read_text()
    for path in sorted([TOP / "README.md", TOP / "examples/README.md", *TOP.glob("docs/*.md")])
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)


def session(page):
    """Each command in the page's console blocks, with the output that is shown for it."""
    text = "".join(blocks(page, "console")).replace("\\\n", "")
    return [part.partition("\n")[::2] for part in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]


def shell(user, command):
    path = f"{user.home.parent / 'bin'}:{COMMANDS}:{os.environ['PATH']}"
    options = {"cwd": user.folder, "env": user.environment | {"PATH": path}, "stdin": subprocess.DEVNULL}
    done = subprocess.run(["sh", "-c", command], capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done
    return done.stdout


def test_the_first_day(user, bed):
    shutil.copytree(TOP / "examples/bootstrap", user.folder, dirs_exist_ok=True)
    user.stand_in("ssh", f'exec {shutil.which("ssh")} -F {bed.ssh_config} "$@"')
    for command, shown in session("docs/first-day.md"):
        output = shell(user, command)
        assert output == shown or not shown, command


def test_the_python_page(user):
    trace = "; MaxProcs: 4\n" + "".join(f"{n} {9 * n} 0 99 2 -1 -1 2 200{' -1' * 9}\n" for n in range(1, 50))
    user.write("north.swf", trace)
    user.write("south.swf", trace)
    user.write("page.py", "\n".join(blocks("docs/python.md", "python")))
    output = shell(user, f"{sys.executable} page.py")
    assert "1.2 fro succeeded fro\n" in output
    assert "'free_unless_slow': " in output


def test_the_study_in_python(user):
    assert "The slope is 1.5, give or take 0.0" in shell(user, f"{sys.executable} {TOP}/examples/bootstrap/study.py")


def command_lines():
    lines = [command for page in PAGES for command, _ in session(page)]
    lines += [line for text in EXAMPLES.values() for line in text.splitlines()]
    parts = (part for line in lines for part in re.split(r"&&|\||>", line))
    return sorted(
        {tuple(words[1:]) for part in parts if (words := shlex.split(part, comments=True))[:1] == ["jobferry"]}
    )


@pytest.mark.parametrize("words", command_lines(), ids=" ".join)
def test_every_command_line_that_is_shown_parses(words):
    command, context, rest = main, None, list(words)
    while isinstance(command, click.Group) and rest and rest[0] in command.commands:
        command, context = command.commands[rest.pop(0)], click.Context(command, context)
    assert context, "no such command"
    command.make_context("jobferry", rest, context)


@pytest.mark.parametrize(
    "text", [text for page in PAGES if "provider" not in page for text in blocks(page, "toml")], ids=lambda t: t[:20]
)
def test_every_file_that_is_shown_is_read(text, tmp_path):
    read = parse_settings if "[clusters." in text else read_toml
    assert read(text, tmp_path / "example.toml")


def anchors(text):
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (TOP / page).parent / name if name else TOP / page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target.read_text()), anchor


def test_the_readme_leads_to_every_page():
    assert [page for page in PAGES if page.startswith("docs/") and f"({page})" not in PAGES["README.md"]] == []
