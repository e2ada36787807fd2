"""The two forms of `apiCall`: to the API server, and to a service."""

import re
from pathlib import Path
from typing import Any

import msgspec

from ....client import ApiError, Client
from ....policy import LookupFailed, Manifest, Service
from . import web
from .options import ServiceOptions

_URL_LOGIN = re.compile(r"\w+://[^/?#]*@")


class Calls:
    def __init__(self, client: Client, options: ServiceOptions) -> None:
        self._client, self._options = client, options

    def api(self, method: str, path: str, body: Manifest | None) -> Any:
        content = _content(method, body)
        call = f"{method} {path.partition('?')[0]}"
        try:
            answer = self._client.request(method, f"/{path.removeprefix('/')}", body=content)
        except (ApiError, ValueError) as error:
            raise LookupFailed(f"{call} failed: {error}") from error
        return web.parse_json(answer, f"the answer to {call}")

    def service(self, method: str, service: Service, body: Manifest | None) -> Any:
        headers = dict(service.headers)
        has_login = "authorization" in map(str.lower, headers) or _URL_LOGIN.match(service.url)
        if not has_login and (token := self._scoped_token()):
            headers["Authorization"] = f"Bearer {token}"
        call = web.Call(
            service.url,
            method,
            headers,
            _content(method, body),
            ca_bundle=service.ca_bundle,
            timeout=self._options.call_timeout,
            max_length=self._options.max_response_length,
        )
        return web.fetch(call).json()

    def _scoped_token(self) -> str:
        """Read each time, since the kubelet rotates it."""
        token = _read_token(self._options.scoped_token)
        if token and token == _read_token(self._options.api_token):
            raise LookupFailed(
                "KYVERNO_SCOPED_TOKEN_PATH leads to the API server's token, which is never sent "
                "to a service. Project a token with an audience of its own."
            )
        return token


def _content(method: str, body: Manifest | None) -> bytes | None:
    if method not in ("GET", "POST"):
        raise LookupFailed(f"an apiCall's method is GET or POST, not {method!r}")
    return msgspec.json.encode(body or {}) if method == "POST" else None


def _read_token(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise LookupFailed(f"cannot read the token in {path}: {error.strerror}") from error
