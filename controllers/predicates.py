"""Filters for the `when` argument of `watch` and `owns`. Mirrors controller-runtime's predicate.

A predicate gets `(old, new)`, with `old` None for an add and `new` None for a delete. The
`*_changed` ones pass every add and delete, and an object that was replaced under its old name.
"""

from collections.abc import Callable
from typing import TypeAlias

from ..machinery.objects import Object
from ..machinery.selectors import LabelSelector, Selector

Predicate: TypeAlias = Callable[[Object | None, Object | None], bool]
"""Given `(old, new)`, whether to reconcile. `old` is None for an add, `new` for a delete."""


def _differs(old: Object | None, new: Object | None, read: Callable[[Object], object]) -> bool:
    return old is None or new is None or old.uid != new.uid or read(old) != read(new)


def generation_changed(old: Object | None, new: Object | None) -> bool:
    """The spec changed or deletion began. Some kinds, such as ConfigMap, keep no generation."""
    return _differs(old, new, lambda obj: (obj.generation, obj.deletion_timestamp))


def labels_changed(old: Object | None, new: Object | None) -> bool:
    """A label changed."""
    return _differs(old, new, lambda obj: dict(obj.labels))


def annotations_changed(old: Object | None, new: Object | None) -> bool:
    """An annotation changed."""
    return _differs(old, new, lambda obj: dict(obj.annotations))


def field_changed(*path: str | int) -> Predicate:
    """The value at a path changed: `field_changed("status", "phase")`."""
    return lambda old, new: _differs(old, new, lambda obj: obj.at(*path))


def has_labels(selector: Selector) -> Predicate:
    """The object matches `selector`, or did until this change."""
    matches = LabelSelector.parse(selector).matches
    return lambda old, new: any(obj is not None and matches(obj.labels) for obj in (old, new))


def any_of(*predicates: Predicate) -> Predicate:
    """At least one of `predicates` passes."""
    return lambda old, new: any(predicate(old, new) for predicate in predicates)


def all_of(*predicates: Predicate) -> Predicate:
    """Every one of `predicates` passes."""
    return lambda old, new: all(predicate(old, new) for predicate in predicates)
