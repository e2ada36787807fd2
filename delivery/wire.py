"""What the controller and its sidecar say to each other.

A connection carries one request and one reply, each a length and then MessagePack. Closing it
early cancels the request, so a controller that dies leaves no program running.
"""

import socket
import struct
from typing import TypeVar

import msgspec

from .network import Network
from .programs import Command, Outcome

T = TypeVar("T")

SOCKET_VARIABLE = "KAPPCTRL_SIDECAREXEC_SOCK"

_LENGTH = struct.Struct("!I")
_LARGEST = 256 << 20


class Request(msgspec.Struct):
    """Either new settings, or a command and the digest of the settings that it expects."""

    network: Network | None = None
    command: Command | None = None
    digest: bytes = b""


class Reply(msgspec.Struct):
    """There is no outcome if the sidecar lacks the expected settings. Then nothing has run."""

    outcome: Outcome | None = None


def send(connection: socket.socket, message: Request | Reply) -> None:
    data = msgspec.msgpack.encode(message)
    connection.sendall(_LENGTH.pack(len(data)) + data)


def receive(connection: socket.socket, shape: type[T]) -> T:
    """Raises OSError, also for a message that is cut short or makes no sense."""
    (size,) = _LENGTH.unpack(_read(connection, _LENGTH.size))
    if size > _LARGEST:
        raise ConnectionError(f"a message of {size} bytes is over the limit of {_LARGEST}")
    try:
        return msgspec.msgpack.decode(_read(connection, size), type=shape)
    except (msgspec.DecodeError, UnicodeError):
        raise ConnectionError("the message is malformed: are both sides of one version?") from None


def _read(connection: socket.socket, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        chunk = connection.recv(min(size - len(data), 1 << 18))
        if not chunk:
            raise ConnectionError("the other side closed the connection")
        data += chunk
    return data
