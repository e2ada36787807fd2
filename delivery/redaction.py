"""Takes the values of secret files out of a program's messages.

It catches a value that is quoted as it stands, which is how parsers and the API server complain.
It cannot catch one that a template has transformed, and leaves those alone that are too short to
tell from ordinary words.
"""

import re
from collections.abc import Iterable, Iterator

import yaml

from .safe_yaml import LOADER, vetted

_MASK = "<redacted>"
_SHORTEST = 4
_WORD = re.compile(r"[\w-]+")
_NOT_SECRET = frozenset({"true", "false", "null"})


class Redactor:
    def __init__(self, files: Iterable[bytes]) -> None:
        lines = {
            line.strip()
            for file in files
            for value in _values(file.decode(errors="replace"))
            for line in value.splitlines()
        }
        values = (line for line in lines - _NOT_SECRET if len(line) >= _SHORTEST)
        self._values = sorted(values, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        present = [re.escape(value) for value in self._values if value in text]
        if not present:
            return text
        return re.sub(rf"(?<![^\W_])(?:{'|'.join(present)})(?![^\W_])", _MASK, text)


def _values(text: str) -> list[str]:
    try:
        documents = yaml.compose_all(vetted(text), LOADER)
        return [value for node in documents for value in _scalars(node, _identity(node))]
    except (yaml.YAMLError, RecursionError):
        # A parser may quote any part of what it could not read.
        rests = [line.partition(": ")[2] or line for line in text.splitlines()]
        return [*rests, *(word for rest in rests for word in _WORD.findall(rest))]


def _scalars(node: yaml.Node, seen: set[yaml.Node]) -> Iterator[str]:
    if node in seen:  # aliases can make a small file a huge tree
        return
    seen.add(node)
    if isinstance(node, yaml.ScalarNode):
        yield node.value
    elif isinstance(node, yaml.MappingNode):
        for _, child in node.value:
            yield from _scalars(child, seen)
    else:
        for child in node.value:
            yield from _scalars(child, seen)


def _identity(document: yaml.Node) -> set[yaml.Node]:
    """What names a manifest. sops encrypts that too, but no message is of use without it."""
    fields = _fields(document)
    if "apiVersion" not in fields or "kind" not in fields:
        return set()
    metadata = _fields(fields.get("metadata"))
    names = (metadata[key] for key in ("name", "namespace") if key in metadata)
    return {fields["apiVersion"], fields["kind"], *names}


def _fields(node: yaml.Node | None) -> dict[str, yaml.Node]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return {key.value: value for key, value in pairs if isinstance(key, yaml.ScalarNode)}
