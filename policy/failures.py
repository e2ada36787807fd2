"""Gives an error the place where it arose, and keeps its class and its cause."""

from collections.abc import Iterator
from contextlib import contextmanager

from .errors import LimitExceeded, PolicyError
from .lookups import LookupFailed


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
    """A copy, since a context entry raises one and the same error at each use."""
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
