"""What the controller must remember about a policy, in one ConfigMap beside the Lease.

Labels cannot say whether an object was orphaned on purpose, nor which triggers came during
downtime. The record can, and it outlives its policy until the clean-up is done. It is written
before the objects that it accounts for. Its format is stored data: see `FORMAT`.
"""

import hashlib
from typing import Any

import msgspec

from ....client import Client, NotFound
from ....informers import InformerFactory, drop_managed_fields
from ....machinery import Key, Kind, KubeloopError, Object
from ..kinds import CONFIG_MAP
from .own_writes import MANAGER

FORMAT = 1
"""Fields may be added, with defaults. Any other change needs a new number and a migration."""

LABEL = "kubeloop.dev/policy-record"
_POLICY = "kubeloop.dev/policy"
_FIELD = "record.json"


class _Stored(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    pass


class Mark(_Stored, frozen=True):
    """A point in the history of a kind."""

    version: int
    time: int  # by the server's clock, in Unix seconds; no later than that version was written
    known: dict[str, str] = {}  # by short uid, the digests of objects too near `time` to order


class RuleRecord(_Stored, frozen=True):
    identity: str
    since: Mark  # the policy's version that brought the rule
    inherited: bool = False  # Kyverno ran it before, so what is older than we are was served
    synchronize: bool = False
    orphan: bool = False
    clones: bool = False  # it has a plain `clone`, whose copies outlive the rule
    kinds: tuple[Kind, ...] = ()  # all that it may have generated
    accounted: bool = False  # since it synchronizes, every orphan that it found has been released
    checkpoints: dict[str, Mark] = {}  # by trigger `Kind.group`: all up to here has been served
    accepted: dict[str, Any] | None = None  # the parts of a generate rule that may not be edited


class PolicyRecord(_Stored, frozen=True):
    format: int
    policy: str
    uid: str
    generation: int
    home: str  # the uid of our namespace. After a restore from backup, every uid is different
    rules: dict[str, RuleRecord] = {}


class UnreadableRecord(KubeloopError):
    pass


def checkpoint_name(kind: Kind) -> str:
    return f"{kind.kind}.{kind.group}".rstrip(".")


def policy_of(config_map: Object) -> list[Key]:
    name = config_map.annotations.get(_POLICY, "")
    return [Key.parse(name)] if name else []


class Records:
    def __init__(self, client: Client, informers: InformerFactory, namespace: str) -> None:
        self._client, self._namespace = client, namespace
        self.informer = informers.get(
            CONFIG_MAP,
            namespace=namespace,
            label_selector=LABEL,
            metadata_only=True,
            transform=drop_managed_fields,
        )

    def is_one(self, obj: Object) -> bool:
        return obj.kind == CONFIG_MAP and obj.namespace == self._namespace and LABEL in obj.labels

    def exists(self, policy: Key) -> bool:
        return self.informer.lister.get(self._key(policy)) is not None

    def load(self, policy: Key) -> PolicyRecord | None:
        """A live read, since a standby's cache may lack the last leader's final write."""
        key = self._key(policy)
        try:
            text = self._client.get(CONFIG_MAP, key).at("data", _FIELD, default="")
        except NotFound:
            return None
        try:
            number = msgspec.json.decode(text, type=dict[str, Any]).get("format")
            if number == FORMAT:
                return msgspec.json.decode(text, type=PolicyRecord)
            trouble = f"it has format {number}, and this release reads only {FORMAT}"
        except msgspec.DecodeError as error:
            trouble = str(error)
        raise UnreadableRecord(
            f"cannot read the ConfigMap {key}: {trouble}. Run the release that wrote it, or delete "
            "it to start afresh, which leaves all generated objects in place."
        )

    def save(self, record: PolicyRecord) -> None:
        key = self._key(Key.parse(record.policy))
        config_map = {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {
                "namespace": key.namespace,
                "name": key.name,
                "labels": {LABEL: ""},
                "annotations": {_POLICY: record.policy},
            },
            "data": {_FIELD: msgspec.json.encode(record).decode()},
        }
        self._client.apply(config_map, field_manager=MANAGER)

    def delete(self, policy: Key) -> None:
        if (found := self.informer.lister.get(self._key(policy))) is not None:
            try:
                self._client.delete(CONFIG_MAP, found.key, uid=found.uid)
            except NotFound:
                return

    def _key(self, policy: Key) -> Key:
        digest = hashlib.sha256(str(policy).encode()).hexdigest()[:16]
        return Key(self._namespace, f"kubeloop-policy-{digest}")
