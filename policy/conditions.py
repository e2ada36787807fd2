"""Preconditions: in order, `any` first, and no further than it takes to know the answer."""

from collections.abc import Iterator

from .errors import located
from .operators import holds
from .schema import Condition, Conditions, Preconditions
from .scope import Scope
from .substitution import substitute


def each_condition(conditions: Preconditions) -> Iterator[tuple[str, Condition]]:
    """With its path below the field that holds them."""
    if isinstance(conditions, Conditions):
        yield from _numbered(".any", conditions.any or ())
        yield from _numbered(".all", conditions.all)
    else:
        yield from _numbered("", conditions)


def as_groups(conditions: Preconditions) -> Conditions:
    """A bare list means `all`."""
    return conditions if isinstance(conditions, Conditions) else Conditions(all=conditions)


def fragment(condition: Condition) -> dict[str, object]:
    return {"key": condition.key, "value": condition.value}


def unmet(scope: Scope, conditions: Preconditions, field: str = "preconditions") -> str | None:
    """Which condition is false, or None if they hold. Values may be secret, and are left out."""
    if isinstance(conditions, Conditions):
        alternatives = _numbered(f"{field}.any", conditions.any or ())
        if conditions.any is not None and not any(_holds(scope, *one) for one in alternatives):
            return _explained(f"none of {field}.any holds", *conditions.any)
        field, conditions = f"{field}.all", conditions.all
    for place, condition in _numbered(field, conditions):
        if not _holds(scope, place, condition):
            return _explained(f"{place} does not hold", condition)
    return None


def _numbered(field: str, conditions: tuple[Condition, ...]) -> Iterator[tuple[str, Condition]]:
    return ((f"{field}[{index}]", condition) for index, condition in enumerate(conditions))


def _holds(scope: Scope, place: str, condition: Condition) -> bool:
    with located(place):
        sides = substitute(scope, fragment(condition))
        return holds(sides["key"], condition.operator, sides["value"])


def _explained(verdict: str, *conditions: Condition) -> str:
    messages = "; ".join(condition.message for condition in conditions if condition.message)
    return f"{verdict}: {messages}" if messages else verdict
