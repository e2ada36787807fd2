"""The UpdateRequest controller: states, tries and deletion.

The cache holds a few fields of each request, and a request's body is in memory only while it is
being worked on. The items of a request are keys of their own, so a slow one holds up no other, and
one that has succeeded is not run again when another fails.
"""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .....client import ApiError, Conflict, NotFound, NotLeader, UnknownKind
from .....machinery import Key, Object, Stop
from .....workqueue import ExponentialBackoff
from .... import Controller, Request, Requeue
from ...services import UPDATE_REQUESTS
from ...services import served as served_version
from ..book import Book, kind_of
from ..failures import TRIES, RuleFailed, is_passing
from ..kit import Kit
from ..ownership import is_from, pair_of
from ..served import Served
from ..stamps import seconds
from .errand import Errand, NotSo
from .names import Names
from .orders import BadRequest, Order

_FIRST_PAUSE = 0.5  # after a failure; it doubles
_STATELESS_FOR = 60.0  # then its maker has died between creating it and setting Pending
_RECENT_FOR = 60.0  # an admission request lasts 30 s at most
_POLICY_PAUSE = 0.25


class Part(NamedTuple):
    request: Key
    item: int | None = None  # None for the request as a whole

    def __str__(self) -> str:
        return str(self.request) if self.item is None else f"{self.request}[{self.item}]"


@dataclass
class _Progress:
    """What is kept between the tries of a request."""

    uid: str
    tries: int
    not_before: float = 0.0
    done: set[int] = field(default_factory=set)
    patched: set[Hashable] = field(default_factory=set)


@dataclass
class _Try:
    request: Object
    order: Order
    progress: _Progress
    asked_at: float
    left: set[int]
    errors: list[str] = field(default_factory=list)


def _summary(request: Object) -> dict[str, Any]:
    """A transform."""
    spec = request.get("spec") or {}
    return {
        "type": spec.get("requestType"),
        "policy": spec.get("policy"),
        "items": len(spec.get("ruleContext") or ()),
        "state": request.at("status", "state", default=""),
        "seen": time.monotonic(),
    }


def _is_news(old: Object | None, new: Object | None) -> bool:
    return new is None or old is None or old.at("state") != new.at("state")


class UpdateRequests(Controller[Part]):
    def __init__(self, kit: Kit, book: Book, served: dict[Key, Served], *, workers: int) -> None:
        super().__init__(
            "background", workers=workers, rate_limiter=ExponentialBackoff(base=0.1, cap=30)
        )
        self._kit, self._book, self._served = kit, book, served
        self._names = Names(kit.cluster)
        self._most_open = 2 * workers
        self._lock = threading.Lock()  # guards the three fields below, and each _Try
        self._progress: dict[Key, _Progress] = {}
        self._open: dict[Key, _Try | None] = {}  # with several items; None while it is being read
        self._next_to_open = deque[Key]()
        if (kind := served_version(kit.client, UPDATE_REQUESTS)) is None:
            raise UnknownKind("the cluster has no UpdateRequests: install Kyverno's CRDs")
        self._requests = kit.informers.get(
            kind, namespace=kit.services.namespace, transform=_summary
        )
        self.watch(self._requests, keys=lambda obj: [Part(obj.key)], when=_is_news)
        kit.services.metrics.count_update_requests(lambda: self._requests.status().objects)

    def run(self, stop: Stop) -> None:
        self._progress, self._open, self._next_to_open = {}, {}, deque()
        super().run(stop)

    def reconcile(self, request: Request[Part]) -> Requeue | None:
        key, item = request.key
        attempt = self._open.get(key)
        if item is not None:
            if attempt is not None and item in attempt.left:
                self._run_item(attempt, item)
                if not attempt.left:
                    self.enqueue(Part(key))
            return None
        if attempt is not None and attempt.left:
            return None
        try:
            return self._finish(attempt, request) if attempt else self._begin(key, request)
        except NotFound:  # deleted under us
            self._progress.pop(key, None)
            return None
        finally:
            self._make_room(key)

    def _begin(self, key: Key, request: Request[Part]) -> Requeue | None:
        summary = self._requests.lister.get(key)
        if summary is None or summary.at("type") not in ("generate", "mutate"):
            self._progress.pop(key, None)
            return None
        if (pause := self._pause_for(summary)) is not None:
            return Requeue(after=pause) if pause > 0 else None
        if summary.at("items") > 1 and not self._reserve(key):
            return None
        whole = self._kit.client.get(summary.kind, key)
        state = whole.at("status", "state", default="")
        if state == "Completed":
            self._remove(whole)
        if state in ("Completed", "Skip"):
            return None
        if state != "Pending":
            whole = self._set_status(whole, state="Pending")
        try:
            order = Order.of(whole)
        except BadRequest as error:
            request.log.error("dropping it: %s", error)
            self._remove(whole)
            return None
        progress = self._progress.pop(key, None)
        if progress is None or progress.uid != whole.uid:
            progress = _Progress(whole.uid, whole.at("status", "retryCount", default=0))
        left = set(range(len(order.items))) - progress.done
        attempt = _Try(whole, order, progress, summary.at("seen"), left)
        self._delete_listed(order)
        if len(left) > 1 and key in self._open:
            self._open[key] = attempt
            for item in sorted(left):
                self.enqueue(Part(key, item))
            return None
        for item in sorted(left):
            self._run_item(attempt, item)
        return self._finish(attempt, request)

    def _pause_for(self, summary: Object) -> float | None:
        """How long it has to wait; 0 until it changes, or None if it need not."""
        state, now = summary.at("state"), time.monotonic()
        if state == "Skip":
            return 0
        if state == "Completed":
            return None
        progress = self._progress.get(summary.key)
        due = progress.not_before if progress and progress.uid == summary.uid else 0.0
        due = due if state else summary.at("seen") + _STATELESS_FOR
        if now < due:
            return float(due - now)
        with contextlib.suppress(AttributeError, ValueError):  # reading the order reports it
            if not self._is_known(Key.parse(summary.at("policy"))):
                return _POLICY_PAUSE
        return None

    def _is_known(self, policy: Key) -> bool:
        """Whether the policy's rules are in force as they stand, or it is surely gone."""
        cached, served = self._book.cached(policy), self._served.get(policy)
        if cached is None:
            return self._kit.cluster.read(kind_of(policy), policy, metadata_only=True) is None
        serving = served and served.policy
        return bool(
            serving and (serving.uid, serving.generation) == (cached.uid, cached.generation)
        )

    def _delete_listed(self, order: Order) -> None:
        """How Kyverno's own background controller asks for the clean-up after a rule."""
        gone = self._book.cached(order.policy) is None
        rules = {item.rule for item in order.items if item.delete_downstream}
        for kind, key, uid in order.listed if order.generates and (gone or rules) else ():
            with contextlib.suppress(UnknownKind, ValueError):
                obj = self._kit.cluster.read(kind, key, metadata_only=True)
                if obj is None or uid not in ("", obj.uid):
                    continue
                if is_from(obj, order.policy) and (gone or pair_of(obj).rule in rules):
                    self._kit.ownership.delete(obj)

    def _run_item(self, attempt: _Try, index: int) -> None:
        """An outage is raised, and costs the request no try."""
        item, served = attempt.order.items[index], self._served.get(attempt.order.policy)
        created = seconds(attempt.request.at("metadata", "creationTimestamp"))
        recent, error = time.time() - created < _RECENT_FOR, None
        with served.running(item.rule) if served else contextlib.nullcontext() as active:
            try:
                if served is not None and active is not None:
                    errand = Errand(self._kit, served, active, attempt.order, item, recent=recent)
                    errand.run(self._names, attempt.asked_at, attempt.progress.patched)
                elif served and served.policy and (why := _why_not(served, item.rule)):
                    error = why
            except (ApiError, NotSo, RuleFailed, ValueError) as failure:
                causes = failure.errors if isinstance(failure, RuleFailed) else [failure]
                if isinstance(failure, NotLeader) or all(map(_is_outage, causes)):
                    raise
                error = str(failure)
        with self._lock:
            attempt.left.discard(index)
            if error is None:
                attempt.progress.done.add(index)
            else:
                attempt.errors.append(error)

    def _finish(self, attempt: _Try, request: Request[Part]) -> Requeue | None:
        whole, progress = attempt.request, attempt.progress
        self._progress[whole.key] = progress  # so that a failed write runs nothing twice
        if not attempt.errors:
            self._remove(self._set_status(whole, state="Completed", message=""))
            return None
        message = "; ".join(attempt.errors[:10])
        progress.tries += 1
        if progress.tries >= TRIES:
            request.log.error("gave up after %d tries: %s", progress.tries, message)
            served = self._served.get(attempt.order.policy)
            if served is not None and served.policy is not None:
                failed = min(set(range(len(attempt.order.items))) - progress.done)
                rule = attempt.order.items[failed].rule
                self._kit.report(served.policy, rule, f"gave up on {whole.name}: {message}")
            self._remove(whole)
            return None
        pause = _FIRST_PAUSE * 2 ** (progress.tries - 1)
        progress.not_before = time.monotonic() + pause
        counted = {} if whole.kind.version == "v1beta1" else {"retryCount": progress.tries}
        self._set_status(whole, state="Failed", message=message, **counted)
        return Requeue(after=pause)

    def _set_status(self, whole: Object, **fields: object) -> Object:
        return self._kit.client.patch(
            whole.kind, whole.key, {"status": fields}, subresource="status"
        )

    def _remove(self, whole: Object) -> None:
        with contextlib.suppress(NotFound, Conflict):
            self._kit.client.delete(whole.kind, whole.key, uid=whole.uid)
        self._progress.pop(whole.key, None)

    def _reserve(self, key: Key) -> bool:
        """Only so many requests have their items in the queue, which bounds the memory."""
        with self._lock:
            if len(self._open) >= self._most_open:
                self._next_to_open.append(key)
                return False
            self._open[key] = None
            return True

    def _make_room(self, key: Key) -> None:
        with self._lock:
            attempt = self._open.get(key)
            if attempt is None or not attempt.left:
                self._open.pop(key, None)
            if self._next_to_open and len(self._open) < self._most_open:
                self.enqueue(Part(self._next_to_open.popleft()))


def _why_not(served: Served, rule: str) -> str | None:
    """A rule that is gone asks for nothing. One that is faulty is a failure."""
    problems = served.policy.problems if served.policy else ()
    return next((str(p) for p in problems if p.rule in ("", rule)), None)


def _is_outage(error: Exception) -> bool:
    """A server that fails a request has answered, and may do so for ever."""
    return is_passing(error) and getattr(error, "code", 0) < 500
