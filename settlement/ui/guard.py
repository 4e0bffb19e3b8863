"""Decides who is answered, and tells browsers what a page may do."""

from collections.abc import Iterable
from hashlib import sha256
from secrets import compare_digest

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    # Bars are placed by `style` attributes. No script runs but the app's own file.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline'; "
        "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'self'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    """Checks `Host`, `Origin` and the token of every request."""

    def __init__(self, app: ASGIApp, token: str | None, hosts: Iterable[str] | None) -> None:
        self._app, self._token = app, token
        names = [hosts] if isinstance(hosts, str) else hosts
        self._hosts = None if names is None else {_without_port(name.lower()) for name in names}
        # Browsers share cookies between ports, so each token has a cookie of its own.
        self._cookie = f"settlement-{sha256(f'cookie {token}'.encode()).hexdigest()[:8]}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = self._intercept(Request(scope)) if scope["type"] == "http" else None
        await (answer or self._app)(scope, receive, send_with_headers)

    def _intercept(self, request: Request) -> Response | None:
        host = request.headers.get("host", "").lower()
        if self._hosts is not None and _without_port(host) not in self._hosts:
            return PlainTextResponse(
                "This server does not answer to that Host; see --allow-host.", 403
            )
        if not _is_from_here(request, host):
            return PlainTextResponse("The request's Origin is not this page.", 403)
        if self._token is None:
            return None
        if request.method == "GET" and self._is_token(request.query_params.get("token")):
            return self._let_in(request, self._token)
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self._is_token(request.cookies.get(self._cookie)) or self._is_token(bearer):
            return None
        return PlainTextResponse(
            "Open the URL that `settlement ui` printed, which has the token.",
            401,
            {"WWW-Authenticate": "Bearer"},
        )

    def _is_token(self, given: str | None) -> bool:
        return compare_digest((given or "").encode(), (self._token or "").encode())

    def _let_in(self, request: Request, token: str) -> Response:
        """Move the token from the address bar into a cookie."""
        query = request.url.remove_query_params("token").query
        response = RedirectResponse(
            f"/{request.url.path.lstrip('/')}{'?' * bool(query)}{query}", 303
        )
        response.set_cookie(
            self._cookie, token, httponly=True, samesite="lax", secure=request.url.is_secure
        )
        return response


def _without_port(host: str) -> str:
    name, colon, port = host.rpartition(":")
    has_port = colon and port.isdecimal() and (":" not in name or name.endswith("]"))
    return (name if has_port else host).strip("[]")


def _is_from_here(request: Request, host: str) -> bool:
    """A browser says where each request that could change something comes from."""
    origin = request.headers.get("origin")
    if origin is None:
        return request.method in ("GET", "HEAD")
    # The second holds behind a proxy that rewrites `Host`. No page can set that header.
    is_same = origin.lower().partition("://")[2] == host
    return is_same or request.headers.get("sec-fetch-site") == "same-origin"
