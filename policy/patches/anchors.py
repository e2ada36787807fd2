"""The first half of a strategic merge: settle a patch's anchors against the object.

What is left is a plain patch. Conditions are gone from it, and so are the maps and lists that
held nothing else.
"""

from collections.abc import Callable, Iterator
from typing import Any

from .. import patterns
from ..errors import PolicyError
from ..patterns import Anchor, split_anchor
from .growth import Growth

Path = tuple[str, ...]
ListKeys = Callable[[Path], tuple[str, ...] | None]

_NOTHING: Any = object()
_OF_PATCHES = frozenset({Anchor.CONDITION, Anchor.GLOBAL, Anchor.ADD})


class _Unmet(Exception):
    """A condition does not hold. A list catches this for its element; nothing else does."""


class _GlobalUnmet(_Unmet):
    pass


def resolve(patch: dict[str, Any], obj: dict[str, Any], list_keys: ListKeys) -> dict[str, Any]:
    """The plain patch, which is empty if a condition drops it."""
    try:
        plain = _Resolver(list_keys).resolve(patch, obj, ())
    except _Unmet:
        return {}
    if plain is _NOTHING:
        return {}
    if anchor := next(_anchors(plain), None):
        raise PolicyError(
            f"the anchor {anchor.value}() has a meaning only inside a condition: "
            "write (key) to patch only where a key matches, or +(key) to add one"
        )
    return dict(plain)


def _anchors(patch: Any) -> Iterator[Anchor]:
    """Every anchor, however deep."""
    if isinstance(patch, list):
        for item in patch:
            yield from _anchors(item)
    elif isinstance(patch, dict):
        for key, value in patch.items():
            if anchor := split_anchor(key)[0]:
                yield anchor
            yield from _anchors(value)


def _check_conditions(patch: dict[str, Any], present: dict[str, Any]) -> None:
    for wanted, unmet in ((Anchor.GLOBAL, _GlobalUnmet), (Anchor.CONDITION, _Unmet)):
        for key, pattern in patch.items():
            anchor, name = split_anchor(key)
            if anchor is wanted and not (
                name in present and (_adds(pattern) or patterns.matches(pattern, present[name]))
            ):
                raise unmet


def _adds(pattern: Any) -> bool:
    return Anchor.ADD in _anchors(pattern)


class _Resolver:
    def __init__(self, list_keys: ListKeys) -> None:
        self._list_keys = list_keys
        self._growth = Growth()

    def resolve(self, patch: Any, present: Any, path: Path) -> Any:
        plain: Any
        if isinstance(patch, dict):
            plain = self._map(patch, present if isinstance(present, dict) else {}, path)
        elif isinstance(patch, list):
            plain = self._list(patch, present if isinstance(present, list) else [], path)
        else:
            return patch
        return _NOTHING if patch and not plain else plain

    def _map(self, patch: dict[str, Any], present: dict[str, Any], path: Path) -> dict[str, Any]:
        _check_conditions(patch, present)
        plain = {}
        for key, value in patch.items():
            anchor, name = split_anchor(key)
            if anchor is Anchor.ADD and name in present:
                continue
            if anchor in (Anchor.CONDITION, Anchor.GLOBAL) and not _adds(value):
                continue
            if anchor not in _OF_PATCHES:
                name = key
            resolved = self.resolve(value, present.get(name), (*path, name))
            if resolved is not _NOTHING:
                plain[name] = resolved
        return plain

    def _list(self, patch: list[Any], elements: list[Any], path: Path) -> list[Any]:
        literal: list[Any] = []
        copies: list[Any] = []
        for item in patch:
            anchors = _OF_PATCHES.intersection(_anchors(item))
            if not anchors:
                literal.append(item)
                continue
            self._growth.add(item, copies=len(elements))
            if Anchor.GLOBAL in anchors:
                self._check_global(item, elements, path)
            else:
                copies += self._copies(item, elements, path)
        return literal + copies

    def _check_global(self, item: Any, elements: list[Any], path: Path) -> None:
        failed = False
        for element in elements or [None]:
            try:
                self.resolve(item, element, path)
                return
            except _Unmet as unmet:
                failed |= isinstance(unmet, _GlobalUnmet)
        if failed:
            raise _GlobalUnmet

    def _copies(self, template: Any, elements: list[Any], path: Path) -> Iterator[Any]:
        # With its merge keys too, a copy finds its element in a list not merged by name.
        identity = ("name", *(self._list_keys(path) or ()))
        for element in elements:
            if not isinstance(element, dict) or element.get("name") is None:
                continue
            try:
                plain = self.resolve(template, element, path)
            except _Unmet:
                continue
            if isinstance(plain, dict):
                keys = {key: element[key] for key in identity if key in element}
                yield {**keys, **plain, "name": element["name"]}
