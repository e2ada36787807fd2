"""How a policy, an expression or a patch fails, and how an error comes to say where.

A message may name an object, a key or a path. It quotes no other value, which may be secret.
"""

from collections.abc import Iterator
from contextlib import contextmanager


class PolicyError(Exception):
    """A foreseeable failure. Its message names the cause, so a traceback adds nothing."""


class LimitExceeded(PolicyError):
    """The input goes past one of the limits. Trying again will not help."""


class SourceMissing(PolicyError):
    """The object that a rule clones does not exist."""


class TargetMissing(PolicyError):
    """A target that a rule names in full does not exist."""


class NoSuchKind(PolicyError):
    """A rule names a kind that the cluster does not serve."""


class OutOfBounds(PolicyError):
    """A rule asked for something that its policy may not reach."""


class LookupFailed(Exception):
    """The message names what was asked for and why there is no answer. It holds no secret."""


class Unavailable(LookupFailed):
    """There is no cluster to ask. The context entry is left undefined, so `||` can stand in."""


@contextmanager
def located(place: str) -> Iterator[None]:
    """A foreseeable failure inside comes out as a PolicyError that begins with `place`."""
    try:
        yield
    except PolicyError as error:
        raise moved(error, place) from error.__cause__
    except LookupFailed as error:
        raise PolicyError(_prefixed(place, error)) from error
    except RecursionError:
        raise LimitExceeded(_prefixed(place, "the data is nested too deeply")) from None


def moved(error: PolicyError, place: str) -> PolicyError:
    """A copy with the same class and cause: a context entry raises one error at each use."""
    copy = type(error).__new__(type(error))
    copy.__dict__.update(error.__dict__)
    copy.args = (_prefixed(place, error),)
    copy.__cause__ = error.__cause__
    return copy


@contextmanager
def collected(failures: list[PolicyError], place: str) -> Iterator[None]:
    """As `located`, but the error is added to `failures`. Passing a limit still ends the rule."""
    try:
        with located(place):
            yield
    except LimitExceeded:
        raise
    except PolicyError as error:
        failures.append(error)


def _prefixed(place: str, message: object) -> str:
    return f"{place}: {message}" if place else str(message)
