"""Who an App deploys as: its service account or its kubeconfig, and never the controller."""

import base64
import re
import tempfile
from dataclasses import dataclass, field
from typing import Any

import msgspec
from prometheus_client import CollectorRegistry

from ..client import Client
from ..machinery import Clock, Key, Kind, Object
from . import specs
from .kubeconfigs import restrict
from .references import SECRET, Reference, read_files
from .results import DeliveryError, during
from .safe_yaml import to_yaml
from .tokens import Tokens

SERVICE_ACCOUNT = Kind("v1", "ServiceAccount")


@dataclass(frozen=True)
class Target:
    """Where an App goes, and as whom."""

    kubeconfig: bytes = field(repr=False)
    record_namespace: str  # of kapp's ConfigMap
    default_namespace: str  # for objects that name none

    def connect(self) -> Client:
        """A client with the App's own credentials. Close it."""
        with tempfile.NamedTemporaryFile(prefix="kubeconfig-") as file:
            file.write(self.kubeconfig)
            file.flush()
            return Client.connect(file.name, registry=CollectorRegistry())


class ClusterAccess:
    """An `owner` is an App or a PackageInstall. Every method raises DeliveryError.

    `ca_data` is PEM that service accounts trust in place of the client's own CA.
    """

    def __init__(self, client: Client, *, ca_data: str = "", clock: Clock | None = None) -> None:
        self._client, self._ca_data = client, ca_data
        self._tokens = Tokens(client, clock)

    def target(self, owner: Object) -> Target:
        identity = _identity(owner)
        if identity.cluster and not identity.service_account_name:
            kubeconfig, namespace = self._from_secret(owner.namespace, identity.cluster)
        else:
            namespace = owner.namespace
            kubeconfig = self._for_account(Key(namespace, identity.service_account_name))
        return Target(to_yaml(kubeconfig), namespace, identity.default_namespace or namespace)

    def kubernetes_version(self, owner: Object) -> str:
        """That of the cluster which `owner` deploys to, as `X.Y.Z`."""
        with during("Getting Kubernetes version"):
            if _identity(owner).service_account_name:
                return _version(self._client)
            with self.target(owner).connect() as remote:
                return _version(remote)

    def api_versions(self) -> list[str]:
        """Those that the controller's own cluster serves: `v1`, `apps/v1` and so on."""
        with during("Getting Kubernetes APIs"):
            core, named = _get(self._client, "/api"), _get(self._client, "/apis")
        versions = (v["groupVersion"] for group in named["groups"] for v in group["versions"])
        return [*core["versions"], *versions]

    def _for_account(self, key: Key) -> dict[str, Any]:
        with during("Getting service account"):
            try:
                account = self._client.get(SERVICE_ACCOUNT, key)
            except ValueError as error:  # a name that no account can have
                raise DeliveryError(str(error)) from None
        with during("Getting service account token"):
            token = self._tokens.get(account)
            cluster = self._client.kubeconfig_cluster()
        if self._ca_data:
            cluster.pop("insecure-skip-tls-verify", None)
            cluster["certificate-authority-data"] = base64.b64encode(
                self._ca_data.encode()
            ).decode()
        context = {"cluster": "own", "user": "app", "namespace": key.namespace}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "own", "cluster": cluster}],
            "users": [{"name": "app", "user": {"token": token}}],
            "contexts": [{"name": "app", "context": context}],
            "current-context": "app",
        }

    def _from_secret(self, namespace: str, cluster: specs.Cluster) -> tuple[dict[str, Any], str]:
        ref = cluster.kubeconfig_secret_ref
        if ref is None:
            raise DeliveryError("Expected kubeconfig secret reference to be specified")
        with during("Getting kubeconfig secret"):
            files = read_files(self._client.get, namespace, Reference(SECRET, ref.name))
        key = ref.key or "value"
        if key not in files:
            raise DeliveryError(
                f"Expected to find key '{key}' in secret (keys: {', '.join(files)})"
            )
        kubeconfig, own_namespace = restrict(files[key])
        return kubeconfig, cluster.namespace or own_namespace or "default"


def _identity(owner: Object) -> specs.Identity:
    identity = specs.parse(owner.get("spec") or {}, specs.Identity, "spec")
    if not identity.service_account_name and not identity.cluster:
        raise DeliveryError("Expected service account or cluster specified")
    return identity


def _get(client: Client, path: str) -> Any:
    try:
        return msgspec.json.decode(client.request("GET", path), type=dict[str, Any])
    except msgspec.DecodeError:
        raise DeliveryError(f"the answer to {path} is not a Kubernetes API server's") from None


def _version(client: Client) -> str:
    found = re.match(r"v?(\d+\.\d+\.\d+)", str(_get(client, "/version").get("gitVersion")))
    if found is None:
        raise DeliveryError("the server reports no version like v1.2.3")
    return found[1]
