"""Functions on maps and lists."""

from typing import Any

from ..errors import PolicyError
from ..values import as_text, equal
from .signatures import ANY, ARRAY, NUMBER, OBJECT, STRING, Function


def _contains(subject: str | list[Any], wanted: Any) -> bool:
    if isinstance(subject, str):
        return isinstance(wanted, str) and wanted in subject
    return any(equal(item, wanted) for item in subject)


def _label_match(want: dict[str, Any], have: dict[str, Any]) -> bool:
    return all(key in have and equal(value, have[key]) for key, value in want.items())


def _lookup(collection: dict[str, Any] | list[Any], key: str | float) -> Any:
    if isinstance(collection, dict):
        if not isinstance(key, str):
            raise PolicyError("the key of an object must be a string")
        return collection.get(key)
    if isinstance(key, str) or key != int(key):
        raise PolicyError("the index of an array must be a whole number")
    return collection[int(key)] if 0 <= key < len(collection) else None


def _items(collection: dict[str, Any] | list[Any], key: str, value: str) -> list[dict[str, Any]]:
    pairs = sorted(collection.items()) if isinstance(collection, dict) else enumerate(collection)
    return [{key: name, value: item} for name, item in pairs]


def _object_from_lists(keys: list[Any], values: list[Any]) -> dict[str, Any]:
    if any(key is None or isinstance(key, dict | list) for key in keys):
        raise PolicyError("each key must be a string, number or boolean")
    return {as_text(key): _lookup(values, index) for index, key in enumerate(keys)}


FUNCTIONS = {
    "contains": Function(_contains, ARRAY + STRING, ANY),
    "items": Function(_items, OBJECT + ARRAY, STRING, STRING),
    "label_match": Function(_label_match, OBJECT, OBJECT),
    "lookup": Function(_lookup, OBJECT + ARRAY, STRING + NUMBER),
    "object_from_lists": Function(_object_from_lists, ARRAY, ARRAY),
}
