"""The ways in which a request is refused, and the Status that says so."""

from ....client import ApiError
from .resources import GROUP, Json, Resource

_REASONS = {
    400: "BadRequest",
    401: "Unauthorized",
    403: "Forbidden",
    404: "NotFound",
    405: "MethodNotAllowed",
    406: "NotAcceptable",
    409: "Conflict",
    413: "RequestEntityTooLarge",
    415: "UnsupportedMediaType",
    422: "Invalid",
    429: "TooManyRequests",
    500: "InternalError",
    503: "ServiceUnavailable",
}


class Refusal(ApiError):
    """This server's own last word. Unlike an error from storage, nothing retries it."""

    def __init__(self, code: int, message: str, details: Json | None = None) -> None:
        super().__init__(message, code=code, reason=_REASONS[code], details=details)


def about(resource: Resource, name: str, code: int, what: str) -> Refusal:
    # The singular is kapp-controller's, and scripts look for it.
    details = {"name": name, "group": GROUP, "kind": resource.singular}
    return Refusal(code, f'{resource.singular}.{GROUP} "{name}" {what}', details)


def not_found(resource: Resource, name: str) -> Refusal:
    return about(resource, name, 404, "not found")


def status_of(error: ApiError) -> Json:
    """An error that carries no answer, such as a failed connection, becomes a 503."""
    code = error.code if error.code >= 400 else 503
    return {
        "apiVersion": "v1",
        "kind": "Status",
        "metadata": {},
        "status": "Failure",
        "message": str(error),
        "reason": error.reason or _REASONS.get(code, ""),
        **({"details": dict(error.details)} if error.details else {}),
        "code": code,
    }
