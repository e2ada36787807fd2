"""`$(./../key)`: a string copied from elsewhere in the same fragment of a rule.

References are resolved before variables, and so only ever in the policy's own text.
"""

import re
from typing import Any

from .errors import LimitExceeded, PolicyError
from .limits import MAX_STRING_SIZE
from .paths import Path
from .patterns import strip_anchor

_REFERENCE = re.compile(r"(\\?)\$\(((?:[^\s()]++|\([^\s()]*+\))++)\)")
_OPERATOR = re.compile(r"[<>]=?|!|")


class References:
    """`place` is where the fragment sits in its rule. An absolute path may begin with it."""

    def __init__(self, fragment: Any, place: Path = ()) -> None:
        self._fragment = fragment
        self._place = [str(step) for step in place]
        self._copied = 0
        self._members: dict[int, dict[str, Any]] = {}  # by the id of a map or list

    def resolve(self, text: str, path: Path) -> str:
        """`text` is the key or the value at `path`. Raises PolicyError."""
        if "$(" not in text:
            return text
        return _REFERENCE.sub(lambda found: self._replace(found, path), text)

    def _replace(self, found: re.Match[str], path: Path) -> str:
        if found[1]:
            return found[0][1:]
        route = _OPERATOR.sub("", found[2], count=1)
        operator = found[2].removesuffix(route)
        value = self._find(self._steps(route, path))
        if operator and isinstance(value, int | float) and not isinstance(value, bool):
            value = str(value)
        if not isinstance(value, str):
            raise PolicyError(
                f"the reference {found[0]} leads to no string: correct its path, "
                f"or write \\{found[0]} if it is meant as text"
            )
        self._copied += len(value)
        if self._copied > MAX_STRING_SIZE:
            raise LimitExceeded(f"references copy more than {MAX_STRING_SIZE} characters")
        return operator + value

    def _steps(self, route: str, path: Path) -> list[str]:
        steps = [] if route.startswith("/") else [*self._place, *map(str, path)]
        for step in route.split("/"):
            if step == "..":
                steps = steps[:-1]
            elif step not in ("", "."):
                steps.append(step)
        inside = steps[: len(self._place)] == self._place
        return steps[len(self._place) :] if inside else steps

    def _find(self, steps: list[str]) -> Any:
        value = self._fragment
        for step in steps:
            if not isinstance(value, dict | list):
                return None
            if id(value) not in self._members:
                pairs = value.items() if isinstance(value, dict) else enumerate(value)
                self._members[id(value)] = {strip_anchor(str(key)): item for key, item in pairs}
            value = self._members[id(value)].get(strip_anchor(step))
        return value
