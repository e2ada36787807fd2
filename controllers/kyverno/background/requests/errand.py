"""Carries out one item of an UpdateRequest.

Kyverno writes a request before the change that caused it is stored, and the change may yet be
refused. So nothing is generated for a trigger that does not exist, and nothing is deleted until
the server shows that the trigger has gone or changed.
"""

from collections.abc import Hashable

from .....machinery import Key, Kind, KubeloopError, Object
from .....policy import Manifest, Skipped, Trigger
from ..content import content
from ..failures import RuleFailed
from ..kit import Kit
from ..pairs import CREATE, DELETE, REFRESH, UPDATE, Change, Due, Pair
from ..run import Run
from ..served import Active, Served
from .names import Names
from .orders import Item, Order

_SETTLING_TIME = 3.0  # for the change that a request announces to be stored


class NotSo(KubeloopError):
    """The cluster does not show what the request says has happened, or does not yet."""


class Errand:
    def __init__(
        self, kit: Kit, served: Served, active: Active, order: Order, item: Item, *, recent: bool
    ) -> None:
        self._kit, self._served, self._active = kit, served, active
        self._order, self._item, self._recent = order, item, recent

    def run(self, names: Names, asked_at: float, patched: set[Hashable]) -> None:
        """Raises RuleFailed, NotSo or ApiError."""
        pair = self._pair(names, asked_at)
        # The lock covers the read, or a clean-up could pass between it and the write.
        with self._kit.turns.hold(pair):
            live = self._live(pair)
            pair = pair._replace(uid=pair.uid or (live.uid if live else ""))
            run = Run(
                self._kit, self._served, self._active, pair, fresh=bool(self._order.admission)
            )
            run.patched = patched
            try:
                with run:
                    self._act(run, live)
            except RuleFailed as failure:
                if not (failure.lacks_only_sources and live):
                    raise
                # Requests run out of tries, and a source may come at any time.
                operation = self._order.operation
                changes = (Change(operation),) if operation in (CREATE, UPDATE) else ()
                due = Due(changes, refresh=True, scan=True)
                self._served.ledger.add(pair, due, after=_SETTLING_TIME)
                if not self._item.delete_downstream:
                    raise
        if self._recent and live and self._active.rule.synchronize and not self._order.admission:
            self._served.ledger.add(pair, REFRESH, after=_SETTLING_TIME, low_priority=True)

    def _pair(self, names: Names, asked_at: float) -> Pair:
        api_version, kind_name, namespace, name = self._item.trigger
        admission, uid = self._order.admission, self._item.uid
        kind = Kind(api_version, kind_name)
        if admission.get("subResource"):
            kind = self._parent_kind() or kind
            name = admission.get("name") or name
        elif not api_version:
            kind = next((k for k in self._active.triggers if k.kind == kind_name), kind)
        if not self._kit.client.resource(kind).namespaced:
            namespace = ""  # a request gives a Namespace its own name as its namespace
        if not uid and self._order.operation == DELETE:
            uid = _metadata(admission.get("oldObject")).get("uid") or ""
        if not name and uid:
            name = names.find(kind, namespace, uid, asked_at=asked_at) or ""
        return Pair(self._served.key, self._item.rule, kind, Key(namespace, name), uid)

    def _parent_kind(self) -> Kind | None:
        resource = self._order.admission.get("resource") or {}
        served = self._kit.services.schemas.resources(
            resource.get("group", ""), resource.get("version", ""), "*"
        )
        return next((one.kind for one in served if one.plural == resource.get("resource")), None)

    def _live(self, pair: Pair) -> Object | None:
        found = self._kit.cluster.read(pair.kind, pair.trigger)
        return found if found is not None and pair.uid in ("", found.uid) else None

    def _act(self, run: Run, live: Object | None) -> None:
        order, alive = self._order, live is not None and live.deletion_timestamp is None
        if order.generates and order.operation == DELETE and alive:
            raise NotSo(f"the trigger {self._item.trigger} has not been deleted")
        if order.generates and live is not None and self._is_ahead_of(live):
            raise NotSo(f"the trigger {self._item.trigger} has not been updated")
        if self._item.delete_downstream and order.generates:
            if not self._active.rule.synchronize:
                return
            if live is None or not alive or self._is_to_go(run, live):
                run.clean_up()
                return
        elif live is not None and not alive and order.operation != DELETE:
            return
        trigger = self._trigger(live)
        result = run.evaluate(trigger, any_operation=not order.operation)
        if not isinstance(result, Skipped):
            run.carry_out(result, trigger)
        elif result.cause == "match" and order.generates:
            raise NotSo(f"the trigger {self._item.trigger} no longer matches: {result.message}")

    def _is_ahead_of(self, live: Object) -> bool:
        """Whether it announces a change that is not stored. An update may change nothing."""
        new, old = (self._order.admission.get(name) or {} for name in ("object", "oldObject"))
        return (
            self._order.operation == UPDATE
            and _metadata(old).get("resourceVersion") == live.resource_version
            and (content(new), new.get("status")) != (content(old), old.get("status"))
        )

    def _is_to_go(self, run: Run, live: Object) -> bool:
        """Whether a clean-up for a living trigger is one, and not a run that prunes or repairs."""
        if self._order.operation != UPDATE:
            # It is about a deleted source, and only that source's copies go.
            return all(form.type == "data" for form in self._active.rule.forms)
        # It may have come to match again.
        return isinstance(run.evaluate(self._trigger(live), any_operation=True), Skipped)

    def _trigger(self, live: Object | None) -> Trigger:
        order, admission = self._order, self._order.admission
        new, old = admission.get("object"), admission.get("oldObject")
        subresource, operation = admission.get("subResource") or "", order.operation
        obj: Manifest | None
        if operation == DELETE:
            obj = old
        elif operation == "CONNECT" or (operation == UPDATE and not order.generates):
            obj = new
        else:
            obj = new if subresource and operation == CREATE else None
        obj = obj or (live.to_dict() if live is not None else None)
        if obj is None:
            raise NotSo(f"the trigger {self._item.trigger} {self._item.uid} does not exist")
        return Trigger(
            obj,
            old,
            operation,
            subresource,
            {name: value for name, value in admission.items() if name not in _APART},
            order.requester or None,
            self._parent_kind() if subresource else None,
        )


_APART = ("object", "oldObject", "operation")


def _metadata(obj: Manifest | None) -> Manifest:
    return (obj or {}).get("metadata") or {}
