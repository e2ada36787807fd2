"""Decodes a request's body, JSON or YAML, into plain JSON values, and notes repeated fields."""

import json
from typing import Any, NamedTuple

import msgspec
import yaml

from .refusals import Refusal
from .resources import Json

JSON, YAML = "application/json", "application/yaml"
_MAX_ALIAS_GROWTH = 10


class Body(NamedTuple):
    value: Any
    duplicates: list[str]


def decode(data: bytes, *, may_be_yaml: bool) -> Body:
    try:
        try:
            body = _from_json(data)
        except ValueError:
            if not may_be_yaml:
                raise
            body = _from_yaml(data)
        msgspec.json.encode(body.value)  # refuses half a surrogate pair, which storage would
    except (ValueError, TypeError, yaml.YAMLError) as error:
        raise Refusal(400, f"the request's body cannot be decoded: {error}") from None
    return body


def _from_json(data: bytes) -> Body:
    duplicates: list[str] = []

    def collect(pairs: list[tuple[str, Any]]) -> Json:
        fields: Json = {}
        for name, value in pairs:
            if name in fields:
                duplicates.append(name)
            fields[name] = value
        return fields

    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not JSON")

    return Body(json.loads(data, object_pairs_hook=collect, parse_constant=refuse), duplicates)


class _Loader(yaml.SafeLoader):
    """Reads a date as the text that it is."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def _from_yaml(data: bytes) -> Body:
    loader = _Loader(data)
    root = loader.get_single_node()
    if root is None:
        raise ValueError("it is empty")
    duplicates: list[str] = []
    if _weight(root, {}, duplicates) > _MAX_ALIAS_GROWTH * len(data):
        raise ValueError("its aliases expand too far")
    # Through JSON, so that every key is a string.
    return Body(_from_json(json.dumps(loader.construct_document(root)).encode()).value, duplicates)


def _weight(node: yaml.Node, known: dict[int, int], duplicates: list[str]) -> int:
    """Roughly the size of `node` with its aliases written out, found without writing them."""
    if id(node) not in known:
        if isinstance(node, yaml.ScalarNode):
            return 1 + len(node.value)
        children = node.value
        if isinstance(node, yaml.MappingNode):
            children = [child for pair in node.value for child in pair]
            seen = set()
            for key in children[::2]:
                if isinstance(key, yaml.ScalarNode):
                    if key.value in seen:
                        duplicates.append(key.value)
                    seen.add(key.value)
        known[id(node)] = 1 + sum(_weight(child, known, duplicates) for child in children)
    return known[id(node)]
