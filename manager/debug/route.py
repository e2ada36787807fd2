"""The paths under /debug, and who may ask for them."""

import ipaddress
import json
import math
import re
import socket
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

from ...machinery.errors import Stopped
from ..server import HttpRequest, HttpResponse, Route
from . import cpu, process_pages, stacks
from .heap import Census
from .layout import CONTENT_SECURITY_POLICY
from .overview import overview
from .snapshot import snapshot

_HEADERS = {
    "Content-Security-Policy": CONTENT_SECURITY_POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
}
_DEFAULT_PROFILE, _LONGEST_PROFILE = 10.0, 60.0


def debug_route(status: Callable[[], Mapping[str, Any]], host: str) -> Route:
    """Serve `/debug` from `status`, which is `Manager.status`, on a server bound to `host`."""
    return _DebugRoute(status, host)


class _Refusal(Exception):
    def __init__(self, code: int, why: str) -> None:
        self.response = HttpResponse(code, f"{why}\n")


class _DebugRoute:
    def __init__(self, status: Callable[[], Mapping[str, Any]], host: str) -> None:
        self._status, self._census = status, Census()
        self._host, self._private = host.lower(), _binds_loopback(host)
        self._pages: dict[str, Callable[[HttpRequest], HttpResponse]] = {
            "": lambda _: HttpResponse(302, "see /debug\n", headers={"Location": "/debug"}),
            "/debug": self._overview,
            "/debug/status.json": lambda _: _json(snapshot(self._status())),
            "/debug/threads": lambda _: _html(process_pages.threads(stacks.grouped())),
            "/debug/threads.txt": lambda _: HttpResponse(200, stacks.as_text(stacks.grouped())),
            "/debug/profile": self._profile,
            "/debug/profile.folded": lambda request: HttpResponse(200, _sample(request).folded()),
            "/debug/heap": lambda _: _html(process_pages.heap(self._census.take())),
            "/debug/heap.json": lambda _: _json(asdict(self._census.take())),
        }

    def __call__(self, request: HttpRequest) -> HttpResponse | None:
        page = self._pages.get(request.path.rstrip("/"))
        if page is None:
            return None
        try:
            self._check_host(request.headers.get("Host", ""))
            response = page(request)
        except _Refusal as refusal:
            response = refusal.response
        return response._replace(headers={**_HEADERS, **response.headers})

    def _check_host(self, header: str) -> None:
        """A web site that points its own name at 127.0.0.1 could otherwise read the page."""
        name = re.sub(r":\d*$", "", header.strip().lower()).strip("[]")
        if self._private and name != self._host and not _names_loopback(name):
            raise _Refusal(403, "the debug page is on loopback: ask for localhost or 127.0.0.1")

    def _overview(self, request: HttpRequest) -> HttpResponse:
        refresh = _seconds(request, "refresh", 1, 3600)
        return _html(overview(snapshot(self._status()), refresh and round(refresh)))

    def _profile(self, request: HttpRequest) -> HttpResponse:
        profile = _sample(request) if "seconds" in request.query else None
        return _html(process_pages.profile(profile))


def _sample(request: HttpRequest) -> cpu.Profile:
    seconds = _seconds(request, "seconds", 0.1, _LONGEST_PROFILE) or _DEFAULT_PROFILE
    if not cpu.SUPPORTED:
        raise _Refusal(501, "the CPU profile needs Linux's per-thread clocks: use py-spy instead")
    try:
        return cpu.sample(seconds, request.stop)
    except cpu.Busy:
        raise _Refusal(409, "a profile is being taken already: wait for it to end") from None
    except Stopped:
        raise _Refusal(503, "the server is stopping") from None


def _seconds(request: HttpRequest, name: str, least: float, most: float) -> float | None:
    if name not in request.query:
        return None
    try:
        seconds = float(request.query[name][-1])
    except ValueError:
        seconds = math.nan
    if not least <= seconds <= most:
        raise _Refusal(400, f"`{name}` must be a number of seconds from {least:g} to {most:g}")
    return seconds


def _names_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name.removesuffix(".") == "localhost"


def _binds_loopback(host: str) -> bool:
    try:
        return bool(host) and _names_loopback(host if ":" in host else socket.gethostbyname(host))
    except OSError:
        return True  # in doubt, be strict


def _html(page: str) -> HttpResponse:
    return HttpResponse(200, page, "text/html; charset=utf-8")


def _json(data: object) -> HttpResponse:
    return HttpResponse(200, json.dumps(data, indent=2) + "\n", "application/json")
