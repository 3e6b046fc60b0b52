"""dashboard."""

import os
import sys
from importlib.util import find_spec

import click

from jobferry.cli.formats import format_options, writer
from jobferry.cli.output import say, tell
from jobferry.model.errors import JobferryError

_EXTRA = ("jinja2", "starlette", "uvicorn")


def _has_screen() -> bool:
    if "SSH_CONNECTION" in os.environ:
        return False
    return sys.platform == "darwin" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="On 127.0.0.1.  [default: any that is free]")
@click.option("--open/--no-open", "browse", default=None, help="Open it in a browser.  [default: on a desktop]")
@format_options
def dashboard(port: int, browse: bool | None, data_format: str | None) -> None:
    """Serve a local page of clusters, progress, failures and logs.

    It refreshes jobs' states as `status` does, but sends, moves and retries nothing: that takes `wait`.
    What --json prints holds the token.

    \b
    jobferry dashboard
    jobferry dashboard --port 8750    on a login node; then, at home: ssh -L 8750:127.0.0.1:8750 NODE
    """
    if absent := [name for name in _EXTRA if not find_spec(name)]:
        raise JobferryError(
            f"the dashboard needs {', '.join(absent)}. Install jobferry with its extra `dashboard`; "
            "in a checkout: pip install '.[dashboard]'"
        )
    import threading
    import webbrowser

    from jobferry.web.server import Dashboard

    served, on_terminal = Dashboard(port), sys.stdout.isatty()
    with served.link_file() as file:
        if data_format:
            writer(data_format).print_value({"url": served.link, "port": served.port, "file": str(file)})
        elif on_terminal:
            say(served.link)
        else:
            say(served.address)
            tell(f"Its token is kept out of logs. Open this file in a browser, or copy the link in it: {file}")
        tell("Ctrl-C stops the dashboard; the jobs go on.")
        if on_terminal and _has_screen() if browse is None else browse:
            threading.Thread(target=webbrowser.open, args=(file.as_uri(),), daemon=True).start()
        served.serve()
