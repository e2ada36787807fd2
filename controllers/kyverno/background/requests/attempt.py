"""One try of an UpdateRequest: the items that are left, and what has failed."""

import contextlib
import threading
import time
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .....client import ApiError, UnknownKind
from .....machinery import Object
from ..checks import is_ours
from ..failures import RuleFailed, is_outage
from ..kit import Kit
from ..ownership import is_from, pair_of
from ..served import Served
from ..stamps import seconds
from .errand import Errand, NotSo
from .names import Names
from .orders import Order

_RECENT_FOR = 60.0  # an admission request lasts 30 s at most


@dataclass
class Progress:
    """What is kept between the tries of a request."""

    uid: str
    tries: int
    not_before: float = 0.0
    done: set[int] = field(default_factory=set)
    patched: set[Hashable] = field(default_factory=set)


class Failure(NamedTuple):
    rule: str
    message: str


class Attempt:
    """Several workers may run its items. An outage is raised, and costs the request no try."""

    def __init__(
        self, kit: Kit, request: Object, order: Order, progress: Progress, asked_at: float
    ) -> None:
        self.request, self.order, self.progress = request, order, progress
        self._kit, self._asked_at = kit, asked_at
        self._lock = threading.Lock()  # guards the two fields below, and `progress.done`
        self._left = set(range(len(order.items))) - progress.done
        self.failures: list[Failure] = []

    def left(self) -> list[int]:
        with self._lock:
            return sorted(self._left)

    def delete_listed(self, *, policy_is_gone: bool) -> None:
        """How Kyverno's own background controller asks for the clean-up after a rule."""
        order = self.order
        rules = {item.rule for item in order.items if item.delete_downstream}
        for kind, key, uid in order.listed if order.generates and (policy_is_gone or rules) else ():
            with self._apart(""), contextlib.suppress(UnknownKind, ValueError):
                obj = self._kit.cluster.read(kind, key, metadata_only=True)
                if obj is None or uid not in ("", obj.uid):
                    continue
                if is_from(obj, order.policy) and (policy_is_gone or pair_of(obj).rule in rules):
                    self._kit.ownership.delete(obj)

    def run(self, index: int, served: Served | None, names: Names) -> None:
        with self._apart(self.order.items[index].rule):
            if served is not None:
                self._run(index, served, names)
            with self._lock:
                self.progress.done.add(index)
        with self._lock:
            self._left.discard(index)

    def _run(self, index: int, served: Served, names: Names) -> None:
        item = self.order.items[index]
        created = seconds(self.request.at("metadata", "creationTimestamp"))
        recent = time.time() - created < _RECENT_FOR
        with served.running(item.rule) as active:
            if active is not None:
                errand = Errand(self._kit, served, active, self.order, item, recent=recent)
                errand.run(names, self._asked_at, self.progress.patched)
            elif why := _why_not(served, item.rule):
                raise NotSo(why)

    @contextlib.contextmanager
    def _apart(self, rule: str) -> Iterator[None]:
        try:
            yield
        except (ApiError, NotSo, RuleFailed, ValueError) as error:
            causes = error.errors if isinstance(error, RuleFailed) else [error]
            if all(map(is_outage, causes)):
                raise
            with self._lock:
                self.failures.append(Failure(rule, str(error)))


def _why_not(served: Served, name: str) -> str | None:
    """A rule that is gone asks for nothing. One that is faulty or being changed is a failure."""
    if (policy := served.policy) is None:
        return None
    if any(rule.name == name and is_ours(rule) for rule in policy.rules):
        return f"the rule {name} is not in force"
    return next((str(problem) for problem in policy.problems if problem.rule in ("", name)), None)
