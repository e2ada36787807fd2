"""What can go wrong in a call to the API server. Mirrors apimachinery's api/errors.

Every failure of a request is an `ApiError`, whether the server refused it or never saw it.
A request that was called off raises `Stopped`, or its subclass `NotLeader`.
None exposes the HTTP library's own exceptions, except as its `__cause__`.
"""

from collections.abc import Mapping
from typing import Any

import msgspec

from ..machinery.codec import decode
from ..machinery.errors import KubeloopError, Stopped


class ConfigError(KubeloopError, ValueError):
    """A kubeconfig, the in-cluster settings or an address to serve on is missing or unusable."""


class ApiError(KubeloopError):
    """A request failed. `code` is the HTTP status, or 0 if there was no answer."""

    def __init__(
        self,
        message: str = "",
        *,
        code: int = 0,
        reason: str = "",
        details: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.reason = reason
        self.details: Mapping[str, Any] = details or {}

    @property
    def transient(self) -> bool:
        """Whether the same request may succeed later, with nobody having to act."""
        return False


class _Transient(ApiError):
    @property
    def transient(self) -> bool:
        return True


class BadRequest(ApiError):
    """400: the request makes no sense, such as a field selector that the kind lacks."""


class Unauthorized(ApiError):
    """401: the server rejected the credentials, also after they were renewed."""


class Forbidden(ApiError):
    """403: RBAC, a quota or an admission policy refused."""


class NamespaceTerminating(Forbidden):
    """403: nothing can be created in a namespace that is being deleted."""


class NotFound(ApiError):
    """404: the object is absent, or for a create, its namespace."""


class MethodNotAllowed(ApiError):
    """405: the kind does not support this verb."""


class AlreadyExists(ApiError):
    """409: the name is taken."""


class Conflict(ApiError):
    """409: the object has changed, a precondition failed, or another manager owns a field."""


class Gone(ApiError):
    """410: the resource version or continue token has expired. List again."""


class RequestTooLarge(ApiError):
    """413: the object is over the server's size limit."""


class UnsupportedMediaType(ApiError):
    """415: usually a strategic merge patch sent to a custom resource."""


class Invalid(ApiError):
    """422: validation or a JSON patch failed. `details["causes"]` names the fields."""


class TooManyRequests(_Transient):
    """429, even after waiting as long as the server asked."""


class ServerError(_Transient):
    """5xx, or an answer that cannot be read."""


class ResourceVersionTooLarge(ServerError):
    """This replica of the server has not reached the resource version that was asked for."""


class ConnectionFailed(_Transient):
    """No answer came. Unless `sent` is false, a write may have been carried out."""

    def __init__(self, message: str = "", *, sent: bool = True) -> None:
        super().__init__(message)
        self.sent = sent


class DeadlineExceeded(ConnectionFailed, TimeoutError):
    """The request's time ran out, or a watch stayed silent for too long."""


class CertificateError(ApiError):
    """The server's certificate could not be verified, or it refused the client's."""


class CredentialsError(ApiError):
    """The configured credentials could not be produced, so nothing was sent."""


class UnknownKind(ApiError):
    """The server says that it does not serve this kind."""


class DiscoveryFailed(_Transient):
    """The server could not say whether it serves this kind."""


class NotLeader(Stopped):
    """The write was not sent, because the leadership term that it belongs to is over.

    It is no ApiError, so that a handler for one object's trouble does not carry on past it.
    """


_BY_CODE: dict[int, type[ApiError]] = {
    400: BadRequest,
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    405: MethodNotAllowed,
    409: Conflict,
    410: Gone,
    413: RequestTooLarge,
    415: UnsupportedMediaType,
    422: Invalid,
    429: TooManyRequests,
}
_BY_REASON: dict[str, type[ApiError]] = {
    **{error.__name__: error for error in _BY_CODE.values()},
    "AlreadyExists": AlreadyExists,
    "Expired": Gone,
    "RequestEntityTooLarge": RequestTooLarge,
    "ServerTimeout": ServerError,
    "Timeout": ServerError,
}


def from_status(code: int, body: bytes) -> ApiError:
    """Classify a failure by its Status's reason, or else by its code."""
    try:
        status = decode(body)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        status = None
    if not isinstance(status, dict) or status.get("kind") != "Status":  # a proxy's page, say
        text = " ".join(body[:2048].decode(errors="replace").split())
        status = {"message": f"HTTP {code}: {text}" if text else None}
    if isinstance(status.get("code"), int) and status["code"]:
        code = status["code"]
    reason = str(status.get("reason") or "")
    message = str(status.get("message") or f"HTTP {code} {reason}".rstrip())
    details = status["details"] if isinstance(status.get("details"), dict) else {}
    causes = [c.get("reason") for c in details.get("causes") or () if isinstance(c, dict)]

    kind = _BY_REASON.get(reason) or _BY_CODE.get(code, ServerError if code >= 500 else ApiError)
    if "ResourceVersionTooLarge" in causes or "too large resource version" in message.lower():
        kind = ResourceVersionTooLarge
    elif kind is Forbidden and "NamespaceTerminating" in causes:
        kind = NamespaceTerminating
    elif kind is Forbidden and " cannot " in message and 'User "' in message:
        message += ". Grant it with an RBAC Role or ClusterRole and a binding."
    elif kind is Unauthorized:
        message = (
            f"the API server rejected the credentials ({message}). "
            "Check that the token or client certificate is current and is for this cluster."
        )
    return kind(message, code=code, reason=reason, details=details)
