"""What a function of the expression language takes."""

from collections.abc import Callable, Sequence
from typing import Any

from ..errors import PolicyError
from ..values import type_name
from .environment import Environment

STRING, NUMBER, ARRAY, OBJECT = ("string",), ("number",), ("array",), ("object",)
ANY = (*STRING, *NUMBER, *ARRAY, *OBJECT, "boolean", "null")


class Function:
    """A body, and the types that each of its parameters allows.

    With `environment`, the body gets the Environment before its arguments.
    """

    def __init__(
        self, body: Callable[..., Any], *parameters: tuple[str, ...], environment: bool = False
    ) -> None:
        self._body, self._parameters, self._environment = body, parameters, environment

    def call(self, arguments: Sequence[Any], environment: Environment) -> Any:
        if len(arguments) != len(self._parameters):
            raise PolicyError(f"takes {len(self._parameters)} argument(s), not {len(arguments)}")
        for index, allowed in enumerate(self._parameters):
            if (found := type_name(arguments[index])) not in allowed:
                raise PolicyError(
                    f"argument {index + 1} must be {' or '.join(allowed)}, not {found}"
                )
        return self._body(environment, *arguments) if self._environment else self._body(*arguments)
