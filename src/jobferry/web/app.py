"""The addresses that the dashboard answers. Only those under /live hold data, and they need the token."""

from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlencode

import jinja2
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from jobferry.dispatch.placing.own_policies import is_own
from jobferry.model.errors import InputError
from jobferry.model.states import Cause, State, count_unfinished
from jobferry.model.units import format_megabytes
from jobferry.web import views, wording
from jobferry.web.guard import OwnPageOnly, TokenRequired
from jobferry.web.rounds import EXPECTED_ERRORS

_STATIC = Path(__file__).with_name("static")
# As a bar is filled: what is over comes first.
_STATES = (State.SUCCEEDED, State.FAILED, State.CANCELLED, State.RUNNING, State.QUEUED, State.UNKNOWN, State.HELD)


def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("jobferry.web"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=wording.visible,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    shown_by = (
        wording.number,
        wording.duration,
        wording.roughly,
        wording.moment,
        wording.ago,
        wording.as_on_a_terminal,
    )
    templates.filters |= {show.__name__: show for show in (*shown_by, format_megabytes, count_unfinished)}
    templates.tests["own_policy"] = is_own
    templates.globals |= {"STATES": _STATES, "CAUSES": tuple(Cause)}
    return templates


def make_app(token: str) -> ASGIApp:
    templates, pages = _templates(), views.Views()
    pages.wake()

    def live(view: Callable[[Request], views.View]) -> Callable[[Request], Response]:
        def respond(request: Request) -> Response:
            def address(**changes: object) -> str:
                """This page's, with other choices."""
                return "?" + urlencode({k: v for k, v in {**request.query_params, **changes}.items() if v})

            pages.wake()
            try:
                (name, values), status = view(request), 200
            except EXPECTED_ERRORS as error:
                name, values = "problem.html", {"problem": str(error)}
                status = 404 if isinstance(error, InputError) else 503
            return HTMLResponse(templates.get_template(name).render(pages.news() | values, address=address), status)

        return respond

    def frame(request: Request) -> Response:
        return FileResponse(_STATIC / "frame.html")

    with_data = [
        Route("/", live(lambda request: pages.overview(request.query_params))),
        Route("/{id}", live(lambda request: pages.details(request.path_params["id"], request.query_params))),
        Route("/{id}/log", live(lambda request: views.log(request.path_params["id"]))),
    ]
    routes = [
        Mount("/live", routes=with_data, middleware=[Middleware(TokenRequired, token)]),
        Mount("/static", StaticFiles(directory=_STATIC)),
        Route("/", frame),
        Route("/{id}", frame),
    ]
    return OwnPageOnly(Starlette(routes=routes))
