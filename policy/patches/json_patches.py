"""RFC 6902 patches, with Kyverno's three leniencies.

`add` creates missing parents, `remove` of a missing path does nothing, and a negative index
counts from the end.
"""

import contextlib
import itertools
import re
from typing import Any

from ..errors import PolicyError, moved
from ..json_data import check_depth, clone, parse_json
from ..values import equal, type_name
from ..yaml_reader import parse_yaml
from .growth import Growth

_INDEX = re.compile(r"[-+]?[0-9]{1,18}")
# What each operation needs beside `op` and `path`.
_OPERANDS = {
    "add": "value",
    "copy": "from",
    "move": "from",
    "remove": "path",
    "replace": "value",
    "test": "value",
}


class _Absent(PolicyError):
    def __init__(self) -> None:
        super().__init__("the object has no such path")


def parse_text(text: str) -> Any:
    """As JSON if it begins with `[`, and otherwise as YAML."""
    return parse_json(text) if text.startswith("[") else parse_yaml(text)


def parse_operations(text: str) -> list[dict[str, Any]]:
    """Raises PolicyError unless they are well formed."""
    operations = parse_text(text)
    if not isinstance(operations, list | None):
        raise PolicyError("a JSON patch must be a list of operations: begin each with '- op:'")
    for number, operation in enumerate(operations or (), 1):
        if not isinstance(operation, dict) or str(operation.get("op")) not in _OPERANDS:
            raise PolicyError(f"operation {number} needs an op, one of {', '.join(_OPERANDS)}")
        for field in ("path", _OPERANDS[operation["op"]]):
            if field not in operation:
                raise PolicyError(f"operation {number} ({operation['op']}) has no {field!r}")
            if field != "value" and not isinstance(operation[field], str):
                raise PolicyError(f"the {field!r} of operation {number} must be a string")
    return operations or []


def json_patch(obj: dict[str, Any], text: str) -> dict[str, Any]:
    """A patched copy of the object."""
    check_depth(obj)
    document = _Document(clone(obj))
    for number, operation in enumerate(parse_operations(text), 1):
        try:
            document.apply(operation)
        except PolicyError as error:
            where = f"operation {number} ({operation['op']} {operation['path'][:200]})"
            raise moved(error, where) from None
    patched = document.root.get("")
    if not isinstance(patched, dict):
        raise PolicyError(f"the patch leaves {type_name(patched)} in place of the object")
    return patched


def _tokens(pointer: str) -> list[str]:
    """The first is always "", the key under which _Document keeps the object."""
    if pointer[:1] not in ("", "/"):
        raise PolicyError("a path must begin with '/'")
    return [token.replace("~1", "/").replace("~0", "~") for token in pointer.split("/")]


def _index(token: str, length: int) -> int:
    if not _INDEX.fullmatch(token):
        raise PolicyError("a list there needs an index, or for add '-'")
    return int(token) + (length if int(token) < 0 else 0)


def _slot(parent: Any, token: str) -> Any:
    """The key or index of a value that exists."""
    if isinstance(parent, dict) and token in parent:
        return token
    if isinstance(parent, list) and 0 <= (index := _index(token, len(parent))) < len(parent):
        return index
    raise _Absent


class _Document:
    def __init__(self, obj: dict[str, Any]) -> None:
        self.root: dict[str, Any] = {"": obj}
        self._growth = Growth()

    def apply(self, operation: dict[str, Any]) -> None:
        path = _tokens(operation["path"])
        match operation["op"]:
            case "add":
                self._insert(self._make_parents(path), path, operation["value"])
            case "remove":
                with contextlib.suppress(_Absent):
                    self._pop(path)
            case "replace":
                check_depth(operation["value"], len(path) - 1)
                parent = self._get(path[:-1])
                parent[_slot(parent, path[-1])] = operation["value"]
            case "test":
                self._test(path, operation["value"])
            case "move":
                value = self._pop(_tokens(operation["from"]))
                self._growth.add(value)  # its depth is checked at each move
                self._insert(self._get(path[:-1]), path, value)
            case "copy":
                value = self._get(_tokens(operation["from"]))
                self._growth.add(value)
                self._insert(self._get(path[:-1]), path, clone(value))

    def _get(self, path: list[str]) -> Any:
        value: Any = self.root
        for token in path:
            value = value[_slot(value, token)]
        return value

    def _pop(self, path: list[str]) -> Any:
        parent = self._get(path[:-1])
        slot = _slot(parent, path[-1])
        return parent.pop(slot)

    def _test(self, path: list[str], wanted: Any) -> None:
        parent = self._get(path[:-1])
        found = parent.get(path[-1]) if isinstance(parent, dict) else self._get(path)
        if not equal(found, wanted):
            raise PolicyError("the object has another value there")

    def _insert(self, parent: Any, path: list[str], value: Any) -> None:
        check_depth(value, len(path) - 1)
        if isinstance(parent, dict):
            parent[path[-1]] = value
        elif not isinstance(parent, list):
            raise PolicyError(f"its parent is {type_name(parent)}, not an object or array")
        elif path[-1] == "-":
            parent.append(value)
        elif 0 <= (index := _index(path[-1], len(parent) + 1)) <= len(parent):
            parent.insert(index, value)
        else:
            raise PolicyError(f"the list has only {len(parent)} items: append with '-'")

    def _make_parents(self, path: list[str]) -> Any:
        check_depth({}, len(path) - 2)
        parent: Any = self.root
        for token, following in itertools.pairwise(path):
            if isinstance(parent, dict):
                parent.setdefault(token, None)
            elif isinstance(parent, list):
                if token == "-" or (token == "-1" and not parent):
                    token = str(len(parent))
                parent += self._padding(_index(token, len(parent)) + 1 - len(parent))
            else:
                break
            slot = _slot(parent, token)
            if parent[slot] is None:
                parent[slot] = self._container(following)
            parent = parent[slot]
        return parent

    def _container(self, token: str) -> Any:
        if token == "-":
            return []
        return self._padding(int(token)) if _INDEX.fullmatch(token) else {}

    def _padding(self, count: int) -> list[None]:
        self._growth.add(None, copies=count)
        return [None] * count
