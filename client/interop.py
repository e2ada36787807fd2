"""Both directions between kubeloop and the `kubernetes` package.

That package takes half a second and 30 MB to import, so this module is imported on demand.
"""

import io
import math
import time
from collections.abc import Callable, Generator, Mapping
from pathlib import Path
from typing import Any, cast
from urllib.parse import parse_qs

import urllib3
from kubernetes.client import ApiClient, Configuration
from kubernetes.client.rest import should_bypass_proxies

from ..machinery.errors import describe
from ..machinery.stop import Stop
from .connections import Reply
from .credentials import Credentials, Loaded, Proof, Source, ca_file, fixed, key_pair
from .endpoint import Endpoint
from .errors import ConfigError, CredentialsError
from .settings import Settings, basic
from .transport import Call, Transport

# The package's refresh hook may start a process each time that it is called.
_ASK_HOOK_EVERY = 10.0


def settings_from(configuration: Configuration) -> Settings:
    if not isinstance(configuration, Configuration):
        raise TypeError(
            f"Client() takes a kubernetes Configuration, not {type(configuration).__name__}. "
            "For a kubeconfig, call Client.connect(path)."
        )
    c = configuration
    sources = [Source(lambda stop, timeout: _authorization(c))]
    try:
        if ca := c.ca_cert_data:
            sources.append(fixed(Proof(ca=ca.encode() if isinstance(ca, str) else ca)))
        elif c.ssl_ca_cert:
            sources.append(ca_file(Path(c.ssl_ca_cert)))
        if c.cert_file:
            sources.append(key_pair(Path(c.cert_file), Path(c.key_file or c.cert_file)))
    except CredentialsError as error:
        raise ConfigError(str(error)) from error
    direct = not c.proxy or should_bypass_proxies(c.host, c.no_proxy or "")
    endpoint = Endpoint.parse(
        c.host,
        verify=c.verify_ssl,
        server_name=c.tls_server_name,
        proxy=None if direct else c.proxy,
    )
    return Settings(endpoint, Credentials(sources))


def _authorization(configuration: Configuration) -> Loaded:
    try:
        # Reading api_key itself would skip the refresh hook.
        slots: list[Any] = list(configuration.auth_settings().values())
    except Exception as error:
        raise CredentialsError(
            f"the Configuration's token hook failed: {describe(error)}"
        ) from error
    header = next((slot["value"].strip() for slot in slots if slot["value"]), None)
    if header is None and configuration.username:
        header = basic(configuration.username, configuration.password or "")
    if header is None and (configuration.api_key or configuration.access_token):
        raise CredentialsError(
            "the Configuration holds a token that the kubernetes package does not send: "
            "put 'Bearer <token>' in api_key['BearerToken']"
        )
    if header is not None and not (header.isascii() and header.isprintable()):
        raise CredentialsError("the Configuration's token is not one line of ASCII text")
    keep = _ASK_HOOK_EVERY if configuration.refresh_api_key_hook else 0.0
    return Loaded(Proof(header), keep, keep)


def api_client(transport: Transport, stop: Callable[[], Stop]) -> ApiClient:
    client = ApiClient(Configuration(host=transport.settings.endpoint.url))
    client.rest_client.pool_manager = _Detour(transport, stop)  # type: ignore[assignment]
    return client


class _Detour:
    """Stands in for an ApiClient's urllib3 pool, and sends its requests through our transport."""

    def __init__(self, transport: Transport, stop: Callable[[], Stop]) -> None:
        self._transport, self._stop = transport, stop

    def request(
        self,
        method: str,
        url: str,
        *,
        headers: Mapping[str, str],
        body: str | bytes | None = None,
        timeout: urllib3.Timeout | None = None,
        **unused: object,
    ) -> urllib3.HTTPResponse:
        target = url.removeprefix(self._transport.settings.endpoint.url)
        query = parse_qs(target.partition("?")[2].lower())
        limit = cast(float, timeout.total or timeout.read_timeout) if timeout is not None else None
        call = Call(
            method,
            target,
            self._stop(),
            body.encode() if isinstance(body, str) else body,
            {name: value for name, value in headers.items() if name != "User-Agent"},
            timeout=limit,
            streaming=["true"] in (query.get("watch"), query.get("follow")),
        )
        reply, content = self._transport.send(call)
        source: io.IOBase = io.BytesIO(content)
        if call.streaming and reply.status == 200:
            # These ask for no bookmarks, so silence says nothing. The server ends them in an hour.
            reply.stream(deadline=time.monotonic() + 4 * 3600, patience=limit or math.inf)
            source = io.BufferedReader(_Stream(reply))
        kept = {
            name: value for name, value in reply.headers.items() if name.lower() not in _FRAMING
        }
        return _Response(
            source,
            kept,
            reply.status,
            reason=reply.reason,
            preload_content=False,
        )

    def clear(self) -> None:
        """The connections belong to the Client."""


_FRAMING = ("content-encoding", "content-length", "transfer-encoding")


class _Response(urllib3.HTTPResponse):
    def stream(
        self, amt: int | None = None, decode_content: bool | None = None
    ) -> Generator[bytes, None, None]:
        """Yield what has arrived, as for a chunked answer. `read` waits for the end."""
        while data := self.read1(amt):
            yield data


class _Stream(io.RawIOBase):
    """A file whose reads return as soon as anything has arrived."""

    def __init__(self, reply: Reply) -> None:
        self._reply = reply

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._reply.read_some(len(buffer))
        if not data:
            self._reply.close()
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._reply.close()
        super().close()
