"""Strategic merge as kustomize does it, which is not quite as the API server does.

- Maps merge, and null deletes a key.
- A list with a merge key merges item by item: the patch's items first, then the others.
- Any other list is replaced.
"""

from collections import defaultdict
from functools import partial
from typing import Any

from ..errors import PolicyError
from ..json_data import check_depth, clone, compact_json
from ..manifests import kind_of
from ..values import equal, type_name
from .anchors import ListKeys, Path, resolve
from .growth import Growth
from .merge_keys import MergeKeys, built_in_merge_keys

_DIRECTIVE = "$patch"
_OF_THE_SERVER = ("$retainKeys", "$setElementOrder/", "$deleteFromPrimitiveList/")


def strategic_merge(
    obj: dict[str, Any], patch: dict[str, Any], *, merge_keys: MergeKeys = built_in_merge_keys
) -> dict[str, Any]:
    """A patched copy of the object, equal to it if a condition drops the patch."""
    if not isinstance(patch, dict):
        raise PolicyError(f"a strategic merge patch must be an object, not {type_name(patch)}")
    check_depth(obj)
    check_depth(patch)
    list_keys = partial(merge_keys, kind_of(obj))
    merged: dict[str, Any] | None = _merge(
        clone(obj), resolve(patch, obj, list_keys), (), list_keys
    )
    if merged is None:
        raise PolicyError("a patch cannot delete the whole object: move '$patch: delete' down")
    return merged


def _error(path: Path, reason: str) -> PolicyError:
    return PolicyError(f"{'.'.join(path) or 'the top of the patch'}: {reason}")


def _merge(present: Any, patch: Any, path: Path, list_keys: ListKeys) -> Any:
    """The new value, or None to delete it. `present` is used up."""
    if patch is None or (isinstance(patch, dict) and _directive(patch, path) == "delete"):
        return None
    types = {type_name(present), type_name(patch)} - {"null"}
    if len(types) > 1 and types & {"array", "object"}:
        raise _error(path, f"cannot merge {type_name(patch)} into {type_name(present)}")
    if isinstance(patch, dict):
        return _merge_map(present or {}, patch, path, list_keys)
    if isinstance(patch, list):
        return _merge_list(present or [], patch, path, list_keys)
    return patch


def _directive(patch: dict[str, Any], path: Path) -> str:
    directive = patch.get(_DIRECTIVE, "merge")
    if directive not in ("merge", "replace", "delete"):
        raise _error(path, "$patch must be merge, replace or delete")
    return str(directive)


def _merge_map(
    present: dict[str, Any], patch: dict[str, Any], path: Path, list_keys: ListKeys
) -> dict[str, Any]:
    merged = {} if _directive(patch, path) == "replace" else present
    for key, value in patch.items():
        if key.startswith(_OF_THE_SERVER):
            raise _error(path, f"{key} is not supported: use '$patch: replace' or a JSON patch")
        if key != _DIRECTIVE:
            merged[key] = _merge(merged.get(key), value, (*path, key), list_keys)
            if merged[key] is None:
                del merged[key]
    return merged


def _merge_list(
    present: list[Any], patch: list[Any], path: Path, list_keys: ListKeys
) -> list[Any] | None:
    items = []
    for item in patch:
        if not (isinstance(item, dict) and item.keys() == {_DIRECTIVE}):
            items.append(item)
        elif (directive := _directive(item, path)) == "delete":
            return None
        elif directive == "replace":
            present = []
    keys = list_keys(path)
    if keys and not (present or all(_has_key(item, keys) for item in items)):
        keys = None  # with nothing to merge into, kustomize asks for no key
    if keys:
        return _merge_by_key(present, items, keys, path, list_keys)
    if any(isinstance(item, dict) and _DIRECTIVE in item for item in items):
        raise _error(path, "the list has no merge key, so $patch cannot name one of its items")
    if keys is None:
        return [clone(item) for item in items]
    return list({compact_json(item): clone(item) for item in items + present}.values())


def _merge_by_key(
    present: list[Any], items: list[Any], keys: tuple[str, ...], path: Path, list_keys: ListKeys
) -> list[Any]:
    patches: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for item in items:
        if not _has_key(item, keys):
            raise _error(path, f"each item needs its {keys[0]}, by which this list is merged")
        patches[_identity(item, keys)].append(item)
    untouched = _Elements(present, keys)
    # Exact matches go first, or a port without a protocol could take another item's element.
    claimed = {identity: untouched.take_same(same[0]) for identity, same in patches.items()}
    merged = []
    for identity, same in patches.items():
        element = claimed[identity] or untouched.take_compatible(same[0])
        for item in reversed(same):  # where two disagree, the first wins
            element = _merge(element, item, path, list_keys)
        if element is not None:
            merged.append(element)
    return merged + untouched.remaining()


def _has_key(item: Any, keys: tuple[str, ...]) -> bool:
    return isinstance(item, dict) and item.get(keys[0]) is not None


def _identity(item: dict[str, Any], keys: tuple[str, ...]) -> str:
    return compact_json([item.get(key) for key in keys])


class _Elements:
    """The elements of an object's list that no item of the patch has taken yet."""

    def __init__(self, elements: list[Any], keys: tuple[str, ...]) -> None:
        self._elements, self._keys = dict(enumerate(elements)), keys
        self._places: dict[str, list[int]] = defaultdict(list)  # by the first key
        self._work = Growth()
        for place, element in enumerate(elements):
            if isinstance(element, dict):
                self._places[_identity(element, keys[:1])].append(place)

    def take_same(self, item: dict[str, Any]) -> Any:
        """Of duplicates the last is the one in force, and the others go."""
        same = [
            place
            for place in self._candidates(item)
            if all(equal(item.get(key), self._elements[place].get(key)) for key in self._keys)
        ]
        return [None, *map(self._elements.pop, same)][-1]

    def take_compatible(self, item: dict[str, Any]) -> Any:
        """A key after the first counts only if both sides have it."""
        for place in self._candidates(item):
            pairs = [(item.get(key), self._elements[place].get(key)) for key in self._keys]
            if all(None in pair or equal(*pair) for pair in pairs):
                return self._elements.pop(place)
        return None

    def remaining(self) -> list[Any]:
        return list(self._elements.values())

    def _candidates(self, item: dict[str, Any]) -> list[int]:
        places = self._places[_identity(item, self._keys[:1])]
        self._work.add(None, copies=len(places))  # many ports may share one number
        return [place for place in places if place in self._elements]
