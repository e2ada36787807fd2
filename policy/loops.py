"""`foreach`, for generate and mutate alike."""

from collections.abc import Iterator

from .conditions import unmet
from .context import with_context
from .errors import LimitExceeded, located
from .json_data import Allowance
from .limits import MAX_FOREACH_ELEMENTS, MAX_RULE_OUTPUT
from .schema import GenerateLoop, MutateLoop
from .scope import Scope, Value
from .substitution import Substitution


class Budget:
    """What one run of a rule has used up."""

    def __init__(self) -> None:
        self._elements = 0
        self.output = Allowance(
            MAX_RULE_OUTPUT, f"the rule produces more than {MAX_RULE_OUTPUT // 2**20} MiB"
        )

    def count(self, elements: int) -> None:
        self._elements += elements
        if self._elements > MAX_FOREACH_ELEMENTS:
            raise LimitExceeded(
                f"foreach has more than {MAX_FOREACH_ELEMENTS} elements: narrow its list"
            )


def elements(
    scope: Scope, expression: str, budget: Budget, *, depth: int = 0, descending: bool = False
) -> Iterator[tuple[int, Scope]]:
    """The position of each element that is not null, and a scope in which it is bound."""
    with located("list"):
        fill = Substitution(scope)
        found = scope.search(fill.expression(expression))
        items = found.data if isinstance(found.data, list) else [found.data]
        budget.count(len(items))
    for index in reversed(range(len(items))) if descending else range(len(items)):
        if items[index] is None:
            continue
        element, position = Value(items[index], found.origins | fill.origins), Value(index)
        by_depth = {f"element{depth}": element, f"elementIndex{depth}": position}
        given = {
            name: values[min(index, len(values) - 1)]
            for name, values in scope.world.presets.per_element.items()
            if values
        }
        yield index, scope.bind(element=element, elementIndex=position, **by_depth).overlay(given)


def enter(scope: Scope, loop: GenerateLoop | MutateLoop) -> Scope | None:
    """An element's scope with the loop's context, or None if its preconditions are false."""
    scope.world.stopwatch.check()
    scope = with_context(scope, loop.context)
    return None if unmet(scope, loop.preconditions) else scope
