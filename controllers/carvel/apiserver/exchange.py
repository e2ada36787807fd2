"""One request and its answer, over cheroot's HTTP/1.1."""

import contextlib
import http.client
from collections.abc import Iterable, Sequence
from typing import Any, Protocol
from urllib.parse import parse_qsl, urlsplit

from cheroot.server import ChunkedRFile, HTTPRequest
from cryptography import x509

from ....machinery import Stop
from .bodies import JSON
from .refusals import Refusal

_PIECE = 64 * 1024  # cheroot copies all that is left of a write for each TLS record of it
_MAX_WARNINGS, _MAX_WARNING = 50, 256


class Peer(Protocol):
    """The connection that a request came on."""

    stop: Stop
    chain: Sequence[x509.Certificate]

    def being_served(self) -> contextlib.AbstractContextManager[None]:
        """Within this, the connection is not closed to make room for another."""

    def while_client_listens(self) -> contextlib.AbstractContextManager[Stop]:
        """Give a Stop that is set when the client leaves, or the server begins to stop."""


class _Headers(dict[bytes, bytes]):
    """cheroot keeps only the last of a repeated header, and each group comes as one."""

    def __init__(self) -> None:
        self.every: dict[str, list[str]] = {}

    def __setitem__(self, name: bytes, value: bytes) -> None:
        super().__setitem__(name, value)
        values = self.every.setdefault(name.decode("latin-1").lower(), [])
        values.append(value.decode(errors="replace"))


class Request(HTTPRequest):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.inheaders = _Headers()


class Exchange:
    def __init__(self, request: Any, peer: Peer) -> None:
        self._request = request
        target = urlsplit(request.uri.decode(errors="replace"))
        self.method: str = request.method.decode("latin-1")
        self.path: str = target.path  # still quoted
        # Of a repeated parameter the first counts, as in kube-apiserver.
        self.query = dict(reversed(parse_qsl(target.query, keep_blank_values=True)))
        self.headers: dict[str, list[str]] = request.inheaders.every
        self.stop, self.chain = peer.stop, peer.chain
        self.being_served, self.while_client_listens = peer.being_served, peer.while_client_listens
        self.warnings: list[str] = []
        self._length = int(request.inheaders.get(b"Content-Length", 0))
        self.body_unread: bool = request.chunked_read or self._length != 0

    def header(self, name: str) -> str:
        return self.headers.get(name, [""])[-1]

    def read_body(self, limit: int) -> bytes:
        data: bytes
        too_large = Refusal(413, f"Request entity too large: limit is {limit}")
        if self._request.chunked_read:
            data = _read_chunks(_Metered(self._request.conn.rfile, 2 * limit, too_large))
        elif self._length > limit:
            raise too_large
        else:
            data = self._request.rfile.read(self._length) if self._length > 0 else b""
            if len(data) != self._length:
                raise Refusal(400, "the body is not as long as Content-Length says")
        self.body_unread = False
        if len(data) > limit:
            raise too_large
        return data

    def send(
        self,
        code: int,
        data: bytes,
        media_type: str = JSON,
        headers: Iterable[tuple[str, str]] = (),
    ) -> None:
        if self._request.sent_headers:  # a stream has failed, and must not pass for a whole one
            raise ConnectionAbortedError("the answer had already begun")
        self._begin(code, media_type, [("Content-Length", str(len(data))), *headers])
        if self.method != "HEAD":
            self._write(data)

    def stream(self, pieces: Iterable[bytes]) -> None:
        self._request.close_connection = True  # what ended it may have been the client leaving
        self._begin(200, JSON, [])
        for piece in pieces:
            self._write(piece)

    def _begin(self, code: int, media_type: str, headers: list[tuple[str, str]]) -> None:
        request = self._request
        if self.body_unread:  # or cheroot would read it all into memory
            request.close_connection = True
        request.status = f"{code} {http.client.responses.get(code, 'Error')}".encode()
        headers += [("Content-Type", media_type), ("Cache-Control", "no-cache, private")]
        warnings = list(dict.fromkeys(self.warnings))[:_MAX_WARNINGS]
        headers += [("Warning", _warning(text)) for text in warnings]
        request.outheaders += [(name.encode(), value.encode()) for name, value in headers]
        request.ensure_headers_sent()

    def _write(self, data: bytes) -> None:
        for start in range(0, len(data), _PIECE):
            self._request.write(data[start : start + _PIECE])


class _Metered:
    """Refuses to read past a limit. cheroot would read a chunk, or its size, of any length."""

    def __init__(self, file: Any, limit: int, refusal: Refusal) -> None:
        self._file, self._left, self._refusal = file, limit, refusal

    def read(self, size: int) -> Any:
        self._spend(size)
        return self._file.read(size)

    def readline(self) -> Any:
        line = self._file.readline(self._left + 1)
        self._spend(len(line))
        return line

    def _spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise self._refusal


def _read_chunks(file: Any) -> bytes:
    chunks: Any = ChunkedRFile(file, 0)
    try:
        data = b"".join(iter(lambda: chunks.read(_PIECE), b""))
        list(chunks.read_trailer_lines())
    except ValueError as error:
        raise Refusal(400, f"the body's chunks cannot be read: {error}") from None
    return data


def _warning(text: str) -> str:
    printable = "".join(filter(str.isprintable, text[:_MAX_WARNING]))
    return '299 - "{}"'.format(printable.replace("\\", "\\\\").replace('"', '\\"'))
