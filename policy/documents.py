"""The objects in a file of YAML or JSON, as kubectl finds them."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

from .errors import LimitExceeded, PolicyError, located
from .json_data import TOO_DEEP, parse_json
from .yaml_reader import yaml_documents


def load_documents(data: bytes | str, *, source: str) -> list[dict[str, Any]]:
    """The objects in a file, with `List`s flattened and empty documents left out."""
    with located(source):
        text = (data if isinstance(data, str) else _decode(data)).removeprefix("\ufeff")
        documents = _json_documents(text) or yaml_documents(text)
        return [obj for line, document in documents for obj in _objects(document, line)]


def _decode(data: bytes) -> str:
    encoding = json.detect_encoding(data)  # by the BOM, or by where the zero bytes are
    try:
        return codecs.decode(data, encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        name = encoding.removesuffix("-sig").upper()
        raise PolicyError(f"line {line}: not valid {name}: save the file as UTF-8") from None


def _json_documents(text: str) -> list[tuple[int, Any]]:
    """Objects one after another, as jq prints them. Empty if the text is anything else."""
    documents, line, position = [], 1, 0
    opening = re.compile(r"\s*+(?=\{)")
    while found := opening.match(text, position):
        line += found[0].count("\n")
        try:
            _, position = json.JSONDecoder().raw_decode(text, found.end())
            documents.append((line, parse_json(text[found.end() : position])))
        except (RecursionError, LimitExceeded):
            raise LimitExceeded(f"line {line}: {TOO_DEEP}") from None
        except (ValueError, PolicyError):
            return []  # the YAML parser may take it, and otherwise names the line
        line += text.count("\n", found.end(), position)
    return [] if text[position:].strip() else documents


def _objects(document: Any, line: int) -> Iterator[dict[str, Any]]:
    if document is None:
        return
    if not isinstance(document, dict):
        found = "a list" if isinstance(document, list) else "a single value"
        raise PolicyError(f"line {line}: expected an object, with apiVersion and kind, not {found}")
    kind, items = document.get("kind"), document.get("items")
    if kind != "List" and not (str(kind).endswith("List") and isinstance(items, list)):
        yield document
        return
    if not isinstance(items, list | None):
        raise PolicyError(f"line {line}: the items of a List must be a list")
    # The API server leaves the type out of the items of a PodList.
    implied = {"apiVersion": document.get("apiVersion"), "kind": str(kind).removesuffix("List")}
    for item in items or ():
        untyped = kind != "List" and isinstance(item, dict) and "kind" not in item
        yield from _objects(implied | item if untyped else item, line)
