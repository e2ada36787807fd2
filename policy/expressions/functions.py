"""Every function by name: ours first, then the standard ones of the jmespath package."""

from collections.abc import Sequence
from typing import Any

from jmespath import exceptions
from jmespath.functions import Functions

from ..errors import PolicyError, moved
from ..values import type_name
from . import (
    arithmetic,
    certificates,
    encodings,
    hosts,
    regexes,
    strings,
    structures,
    times,
    versions,
)
from .environment import Environment

_STANDARD = Functions()
_OURS = {
    **arithmetic.FUNCTIONS,
    **certificates.FUNCTIONS,
    **encodings.FUNCTIONS,
    **hosts.FUNCTIONS,
    **regexes.FUNCTIONS,
    **strings.FUNCTIONS,
    **structures.FUNCTIONS,
    **times.FUNCTIONS,
    **versions.FUNCTIONS,
}
NAMES = frozenset({*_OURS, *_STANDARD.FUNCTION_TABLE})


def call(name: str, arguments: Sequence[Any], environment: Environment) -> Any:
    """Failures are put in our own words, since the libraries' quote values that may be secret."""
    try:
        if name in _OURS:
            return _OURS[name].call(arguments, environment)
        return _call_standard(name, arguments)
    except PolicyError as error:
        raise moved(error, f"{name}()") from error.__cause__
    except ArithmeticError:
        raise PolicyError(f"{name}(): a number is out of range") from None
    except UnicodeError:
        raise PolicyError(f"{name}(): a string is not valid Unicode") from None


def _call_standard(name: str, arguments: Sequence[Any]) -> Any:
    # The package checks only the first of any number of arguments.
    if name == "merge" and not all(isinstance(argument, dict) for argument in arguments):
        raise PolicyError("every argument must be object")
    try:
        return _STANDARD.call_function(name, arguments)
    except exceptions.ArityError as error:
        least = "at least " if isinstance(error, exceptions.VariadictArityError) else ""
        raise PolicyError(
            f"takes {least}{error.expected_arity} argument(s), not {error.actual_arity}"
        ) from None
    except exceptions.JMESPathTypeError as error:
        wanted = " or ".join(error.expected_types).replace("array-", "array of ")
        raise PolicyError(f"expected {wanted}, not {type_name(error.current_value)}") from None
    except TypeError:
        raise PolicyError("cannot compare numbers with strings") from None
