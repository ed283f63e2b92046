"""Keeps web pages away from a server on loopback.

Any page that is open in a browser can send requests to 127.0.0.1. They carry the page's `Origin`, or, where the page's
own name has been made to resolve to 127.0.0.1, that name as their `Host`.
"""

import ipaddress
from collections.abc import Collection
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send


def _name_and_port(authority: str) -> tuple[str, int | None]:
    """Of `name:port`, with or without a scheme. The name is empty if that is malformed."""
    try:
        parts = urlsplit(authority if "://" in authority else f"//{authority}")
        return (parts.hostname or "").rstrip("."), parts.port
    except ValueError:
        return "", None


def _is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"


class OriginCheck:
    """ASGI middleware. It lets in loopback names, the server's own pages, and the `hosts` and `origins` given."""

    def __init__(self, app: ASGIApp, hosts: Collection[str], origins: Collection[str]) -> None:
        self._app, self._origins = app, origins
        self._hosts = {name for name, _ in map(_name_and_port, hosts) if name and not _is_loopback(name)}
        self._refusal = lru_cache(64)(self._find_refusal)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope.get("headers", ()))
        refusal = self._refusal(headers.get(b"host", b"localhost"), headers.get(b"origin"))
        await (JSONResponse({"detail": refusal}, 403) if refusal else self._app)(scope, receive, send)

    def _find_refusal(self, host: bytes, origin: bytes | None) -> str | None:
        name, port = _name_and_port(host.decode("latin-1"))
        if not (_is_loopback(name) or name in self._hosts or "*" in self._hosts):
            return "The Host header names another server. Ask for 127.0.0.1, or serve with --allow-host NAME."
        if origin is None or "*" in self._origins or (page := origin.decode("latin-1").lower()) in self._origins:
            return None
        page_name, page_port = _name_and_port(page)
        if page_name in self._hosts or (page_port == port and (page_name == name or _is_loopback(page_name))):
            return None
        return "The Origin header names another site's page. To let it in, serve with --allow-origin URL."
