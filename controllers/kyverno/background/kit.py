"""The parts that all of the background controller's workers share."""

from collections.abc import Mapping
from typing import Any

from ....machinery import Object
from ....manager import Manager
from ....policy import Engine, Objects, Policy
from ..services import Services
from .bodies import Bodies
from .cluster import Cluster
from .locks import KeyedLocks
from .mutator import Mutator
from .own_writes import OwnWrites
from .ownership import Ownership
from .records import Records
from .writer import Writer


class Kit:
    def __init__(self, manager: Manager, services: Services) -> None:
        self.client, self.informers, self.services = manager.client, manager.informers, services
        self.cluster = Cluster(manager.client, manager.informers, services.schemas)
        self.records = Records(manager.client, manager.informers, services.namespace)
        self.own = OwnWrites()
        self.ownership = Ownership(self.cluster, self.own)
        self.writer = Writer(self.cluster, self.own, self.ownership)
        self.mutator = Mutator(self.cluster, self.own)
        self.bodies = Bodies(self.cluster)
        self.turns = KeyedLocks()
        """By pair, since requests and the controller's own sweeps may name the same one."""
        self.engine = self.engine_on(self.cluster)

    def engine_on(self, objects: Objects) -> Engine:
        services = self.services
        return Engine(
            objects,
            services.sources,
            settings=services.settings,
            exceptions=services.exceptions,
            merge_keys=services.schemas.merge_keys,
        )

    def hides(self, obj: Object) -> bool:
        """Whether it is never a trigger. Serving a record would change it, and so on for ever."""
        filtered = self.services.config.filtered(obj.kind, obj.namespace, obj.name)
        return filtered or self.records.is_one(obj)

    def hides_writes_to(self, obj: Object, subresource: str) -> bool:
        return self.services.config.filtered(obj.kind, obj.namespace, obj.name, subresource)

    def report(
        self, policy: Policy, rule: str, cause: str, related: Mapping[str, Any] | None = None
    ) -> None:
        """Record a failure as an Event on the policy, whose note names policy and rule itself."""
        cause = cause.removeprefix(f"policy {policy.reference}").removeprefix(f", rule {rule}")
        generates = policy.rule_types.get(rule) != "mutate"
        self.services.events.failed(policy, rule, related, cause.lstrip(":, "), generates=generates)
