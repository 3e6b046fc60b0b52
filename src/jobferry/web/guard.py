"""Who may ask, and what a browser may do with the answer."""

import re
from secrets import compare_digest

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port, as a tunnel may change it. Other names are refused, or a site could point its own at this machine.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class OwnPageOnly:
    """Refuses all but reading, by a page of this server or by a program."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (_refusal(scope) or self._app)(scope, receive, send_with_headers)


def _refusal(scope: Scope) -> PlainTextResponse | None:
    headers = Headers(scope=scope)
    if not _LOOPBACK.fullmatch(host := headers.get("host", "")):
        return PlainTextResponse("The dashboard answers only as 127.0.0.1 or localhost.", 403)
    if any(origin != f"http://{host}" for origin in headers.getlist("origin")):
        return PlainTextResponse("The dashboard answers no other site's pages.", 403)
    if scope["method"] not in ("GET", "HEAD"):
        return PlainTextResponse("The dashboard only reads.", 405, {"Allow": "GET, HEAD"})
    return None


class TokenRequired:
    """The token comes in a header. A cookie would also go to other users' servers on this machine's other ports."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._expected = app, f"Bearer {token}".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        given = Headers(scope=scope).get("authorization", "").encode()
        refusal = PlainTextResponse("This needs the dashboard's token.", 401, {"WWW-Authenticate": "Bearer"})
        await (self._app if compare_digest(given, self._expected) else refusal)(scope, receive, send)
