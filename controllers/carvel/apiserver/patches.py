"""JSON, merge and strategic merge patches. None changes the object that it is given.

They are applied here, not in storage, because the result must be validated before it is stored.
"""

import copy
from collections.abc import Callable
from typing import Any

import jsonpatch
import jsonpointer
import msgspec

from .refusals import Refusal
from .resources import Json, at

_MAX_OPERATIONS = 10_000  # kube-apiserver's limits
_MAX_COPIED_BYTES = 3 * 1024 * 1024
# The only lists in these kinds that a strategic patch merges, and what identifies their items.
_MERGE_KEYS: dict[str, Callable[[Any], Any]] = {
    ".metadata.finalizers": lambda item: item,
    ".metadata.ownerReferences": lambda item: at(item, "uid"),
}
_ORDER, _DELETE = "$setElementOrder/", "$deleteFromPrimitiveList/"


def json_patch(obj: Json, operations: Any) -> Any:
    if not isinstance(operations, list) or not all(isinstance(op, dict) for op in operations):
        raise Refusal(400, "a JSON patch must be a list of operations")
    if len(operations) > _MAX_OPERATIONS:
        raise Refusal(413, f"a JSON patch may have at most {_MAX_OPERATIONS} operations")
    result, copied = copy.deepcopy(obj), 0
    for index, operation in enumerate(copy.deepcopy(operations)):
        try:
            if operation.get("op") == "copy":  # each can double the object
                source = jsonpointer.resolve_pointer(result, operation["from"])
                copied += len(msgspec.json.encode(source))
            if copied > _MAX_COPIED_BYTES:
                raise Refusal(413, f"a JSON patch may copy at most {_MAX_COPIED_BYTES} bytes")
            result = jsonpatch.apply_patch(result, [operation], in_place=True)
        except (
            jsonpatch.JsonPatchException,
            jsonpointer.JsonPointerException,
            LookupError,
            TypeError,
            ValueError,
        ) as error:
            what = f"{operation.get('op')} {operation.get('path')}"
            message = f"operation {index} of the JSON patch ({what}) failed: {str(error)[:200]}"
            raise Refusal(422, message) from None
    return result


def merge_patch(value: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    result = dict(value) if isinstance(value, dict) else {}
    for field, change in patch.items():
        if change is None:
            result.pop(field, None)
        else:
            result[field] = merge_patch(result.get(field), change)
    return result


def strategic_patch(value: Any, patch: Any, path: str = "") -> Any:
    if isinstance(patch, list):
        return _strategic_list(value if isinstance(value, list) else [], patch, path)
    if not isinstance(patch, dict):
        return patch
    directive = patch.get("$patch")
    if directive not in (None, "replace", "delete"):
        raise Refusal(400, f"$patch must be replace or delete, not {directive!r}")
    if directive == "delete":
        return {}
    result = dict(value) if isinstance(value, dict) and directive is None else {}
    if "$retainKeys" in patch:
        kept = _listed(patch, "$retainKeys")
        result = {field: item for field, item in result.items() if field in kept}
    for field, change in patch.items():
        if field in ("$patch", "$retainKeys") or field.startswith((_ORDER, _DELETE)):
            continue
        if change is None:
            result.pop(field, None)
        else:
            result[field] = strategic_patch(result.get(field), change, f"{path}.{field}")
    _follow_list_directives(result, patch, path)
    return result


def _strategic_list(items: list[Any], patch: list[Any], path: str) -> list[Any]:
    changes = [item for item in patch if item != {"$patch": "replace"}]
    if path not in _MERGE_KEYS or len(changes) != len(patch):
        return changes
    merged = {_identity(path, item): item for item in items}
    for change in changes:
        key = _identity(path, change)
        if at(change, "$patch") == "delete":
            merged.pop(key, None)
        else:
            merged[key] = strategic_patch(merged.get(key), change)
    return list(merged.values())


def _follow_list_directives(result: Json, patch: Json, path: str) -> None:
    for directive in patch:
        field = directive.partition("/")[2]
        items, where = result.get(field), f"{path}.{field}"
        if not isinstance(items, list):
            continue
        if directive.startswith(_DELETE):
            unwanted = set(map(repr, _listed(patch, directive)))
            result[field] = [item for item in items if repr(item) not in unwanted]
        elif directive.startswith(_ORDER) and where in _MERGE_KEYS:
            ranks = {_identity(where, item): n for n, item in enumerate(_listed(patch, directive))}
            result[field] = sorted(items, key=lambda i: ranks.get(_identity(where, i), len(ranks)))


def _identity(path: str, item: Any) -> str:
    key = _MERGE_KEYS[path](item)
    if not isinstance(key, str):
        raise Refusal(400, f"an item of {path[1:]} in the patch lacks its merge key")
    return key


def _listed(patch: Json, directive: str) -> list[Any]:
    if not isinstance(items := patch[directive], list):
        raise Refusal(400, f"{directive} must be a list")
    return items
