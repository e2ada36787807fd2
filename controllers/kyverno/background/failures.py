"""What a failed run means: wait for it to heal, or try a few times and give up."""

import re
from collections.abc import Iterator

from ....client import ApiError, Forbidden, ServerError, Unauthorized, UnknownKind
from ....informers import StaleCache, SyncTimeout
from ....machinery import KubeloopError
from ....policy import LookupFailed, PolicyError, SourceMissing

TRIES = 5  # as Kyverno's

FORESEEN = (PolicyError, LookupFailed, ApiError, StaleCache, ValueError)

# The server prints a value as JSON or in Go's syntax. Neither has ": " outside its strings.
_STRING = r'"(?:[^"\\]|\\.)*"'
_REJECTED_VALUE = re.compile(
    rf'((?:Invalid|Unsupported|Duplicate) value): (?:{_STRING}|(?:{_STRING}|[^"])*?(?=: |$))'
)


def describe(error: BaseException) -> str:
    """Its message, less any value that the server quotes: a rule may have read that in a Secret."""
    return _REJECTED_VALUE.sub(r"\1", str(error))


class RuleFailed(KubeloopError):
    """All that went wrong in one run. The rest of the run was carried out."""

    def __init__(self, errors: list[Exception]) -> None:
        more = f" (and {len(errors) - 1} more)" if len(errors) > 1 else ""
        super().__init__(f"{describe(errors[0])}{more}")
        self.errors = errors

    @property
    def lacks_only_sources(self) -> bool:
        return all(isinstance(error, SourceMissing) for error in self.errors)

    @property
    def refused(self) -> str | None:
        return next((str(error) for error in self.errors if refusal(error)), None)

    @property
    def may_heal(self) -> bool:
        """Whether something outside the policy and its trigger is in the way."""
        return any(
            isinstance(error, SourceMissing) or is_passing(error) or refusal(error)
            for error in self.errors
        )


def is_passing(error: BaseException) -> bool:
    """Whether the same call may work later."""
    return any(
        isinstance(cause, StaleCache | SyncTimeout | Unauthorized)
        or (isinstance(cause, ApiError) and cause.transient)
        for cause in _causes(error)
    )


def is_outage(error: BaseException) -> bool:
    """No news about the policy. A 5xx is: a broken webhook gives that answer for ever."""
    return is_passing(error) and not any(isinstance(cause, ServerError) for cause in _causes(error))


def refusal(error: BaseException) -> str | None:
    """The metric's name for it, if the cluster has to change before the rule can work."""
    for cause in _causes(error):
        if isinstance(cause, UnknownKind):
            return "unknown_kind"
        if isinstance(cause, Forbidden) and " cannot " in str(cause):  # and not a quota
            return "forbidden"
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
