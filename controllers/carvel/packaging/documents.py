"""Reads the YAML that ytt and kbld write, as JSON values.

PyYAML's own loaders turn a timestamp into a datetime and `1e+06` into a string, and recurse as
deep as a repository's author likes. This builds on their parser's events, and does neither.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from ..apiserver.validation import MAX_DEPTH
from .errors import PackagingError

_PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS = {"": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"-?(?:0|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"-?(?:0|[1-9][0-9]{0,20})(?:\.[0-9]+)?(?:e[-+][0-9]{1,3})?")


def read(stream: bytes) -> Iterator[Any]:
    """Yield each document. Raises PackagingError, which quotes none of the text."""
    # The items of each collection that is open. A mapping's are its keys and values in turn.
    stack: list[list[Any]] = [[]]
    try:
        for event in yaml.parse(stream, _PARSER):
            if isinstance(event, yaml.ScalarEvent):
                stack[-1].append(_plain(event.value) if event.implicit[0] else event.value)
            elif isinstance(event, yaml.CollectionStartEvent):
                stack.append([])
                if len(stack) > MAX_DEPTH:
                    raise PackagingError(f"A document nests more than {MAX_DEPTH} levels deep")
            elif isinstance(event, yaml.CollectionEndEvent):
                items = stack.pop()
                is_mapping = isinstance(event, yaml.MappingEndEvent)
                stack[-1].append(_mapping(items) if is_mapping else items)
            elif isinstance(event, yaml.DocumentEndEvent):
                yield stack[0].pop()
            elif isinstance(event, yaml.AliasEvent):
                raise PackagingError("The templates gave an alias, where ytt resolves them all")
    except yaml.YAMLError:
        raise PackagingError("The templates gave something that is not YAML") from None


def _plain(text: str) -> Any:
    """Go quotes every string that could be taken for one of these."""
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else text


def _mapping(items: list[Any]) -> dict[str, Any]:
    keys = (key if isinstance(key, str) else str(key).lower() for key in items[::2])
    return dict(zip(keys, items[1::2], strict=True))
