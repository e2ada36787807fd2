"""A namespace to give the controller work in."""

import base64
import contextlib

import yaml
from builders import manifest

from kubeloop import Key, Kind
from kubeloop.client import NotFound, UnknownKind
from kubeloop.controllers.carvel.kinds import (
    APP,
    CONFIG_MAP,
    NAMESPACE,
    PACKAGE_INSTALL,
    PACKAGE_REPOSITORY,
    SECRET,
    SERVICE_ACCOUNT,
)
from kubeloop.controllers.carvel.status import condition_of
from kubeloop.testing import eventually

from .programs import PATIENCE
from .samples import config_map, inline, kapp

ACCOUNT = "deployer"
RBAC = "rbac.authorization.k8s.io/v1"
EVERYTHING = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]


def token_of(client, account):
    """A new token of the service account at that Key."""
    request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}}
    return client.create_subresource(SERVICE_ACCOUNT, account, "token", request)["status"]["token"]


class Tenant:
    """A new namespace with the service account ACCOUNT, which may do anything there alone."""

    def __init__(self, client, namespace=None):
        self.client = client
        metadata = {"name": namespace} if namespace else {"generateName": "tenant-"}
        self.namespace = client.create(manifest(NAMESPACE, Key("", ""), metadata)).name
        self.create(SERVICE_ACCOUNT, ACCOUNT)
        self.admit(self)

    def admit(self, tenant):
        """Let that tenant's account do anything in this namespace."""
        self._bind("Role", tenant, {"namespace": self.namespace})

    def make_cluster_admin(self):
        self._bind("ClusterRole", self, {})

    def _bind(self, kind, tenant, where):
        name = f"{tenant.namespace}-{ACCOUNT}"
        self.client.create(manifest(Kind(RBAC, kind), name, where, rules=EVERYTHING))
        subjects = [{"kind": "ServiceAccount", "namespace": tenant.namespace, "name": ACCOUNT}]
        binding = {"roleRef": {"kind": kind, "name": name}, "subjects": subjects}
        self.client.create(manifest(Kind(RBAC, f"{kind}Binding"), name, where, **binding))

    def key(self, name):
        return Key(self.namespace, name)

    def create(self, kind, name, metadata=(), **fields):
        return self.client.create(manifest(kind, self.key(name), metadata, **fields))

    def secret(self, name, data, **fields):
        """Create or change a Secret. `data` holds text or bytes."""
        raw = {k: v.encode() if isinstance(v, str) else v for k, v in data.items()}
        encoded = {key: base64.b64encode(value).decode() for key, value in raw.items()}
        return self.client.apply(manifest(SECRET, self.key(name), data=encoded, **fields))

    def app(self, *objects, name="app", metadata=(), **spec):
        """Create an App of these objects, by default one ConfigMap. None removes a field."""
        spec = {
            "serviceAccountName": ACCOUNT,
            "syncPeriod": "1h",
            "fetch": [inline(*objects or [config_map()])],
            "template": [{"ytt": {}}],
            "deploy": kapp(),
            **spec,
        }
        given = {field: value for field, value in spec.items() if value is not None}
        return self.create(APP, name, metadata, spec=given)

    def get(self, kind, name):
        return self.client.get(kind, self.key(name))

    def find(self, kind, name):
        """The object, or None."""
        with contextlib.suppress(NotFound):
            return self.get(kind, name)
        return None

    def names(self, kind):
        return {obj.name for obj in self.client.list(kind, namespace=self.namespace)}

    def data(self, name="made"):
        """A ConfigMap's data."""
        return self.get(CONFIG_MAP, name).at("data", default={})

    def change(self, obj, **spec):
        """Merge these fields into the object's spec."""
        return self.client.patch(obj.kind, obj.key, {"spec": spec})

    def delete(self, obj):
        return self.client.delete(obj.kind, obj.key)

    def status_when(self, obj, holds):
        """Wait until `holds(status)` for the object's current generation, and give that status."""

        def check():
            current = self.client.get(obj.kind, obj.key)
            status = current.at("status", default={})
            assert status.get("observedGeneration") == current.generation, status
            assert holds(status), yaml.safe_dump(status)
            return status

        return eventually(check, timeout=PATIENCE, interval=0.1)

    def reaches(self, obj, condition):
        """Wait for that condition, through any others, and give the status."""
        return self.status_when(obj, lambda status: condition_of(status) == condition)

    def succeeds(self, obj):
        """The first outcome of the object's current generation must be success."""
        return self._ends(obj, "ReconcileSucceeded")

    def fails(self, obj):
        return self._ends(obj, "ReconcileFailed")

    def _ends(self, obj, condition):
        status = self.status_when(obj, lambda status: condition_of(status) != "Reconciling")
        assert condition_of(status) == condition, yaml.safe_dump(status)
        return status

    def goes(self, obj):
        """Wait until the object is gone."""

        def check():
            try:
                current = self.client.get(obj.kind, obj.key)
            except NotFound:
                return True
            raise AssertionError(yaml.safe_dump(current.at("status")))

        eventually(check, timeout=PATIENCE, interval=0.1)

    def rest(self):
        """Pause everything here, so that retries and resyncs do not slow later tests."""
        for kind in (PACKAGE_REPOSITORY, PACKAGE_INSTALL, APP):
            with contextlib.suppress(UnknownKind):
                for obj in self.client.list(kind, namespace=self.namespace):
                    last = {} if kind == PACKAGE_REPOSITORY else {"noopDelete": True}
                    with contextlib.suppress(NotFound):
                        self.change(obj, paused=True, **last)
