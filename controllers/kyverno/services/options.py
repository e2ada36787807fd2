"""What the flags and the environment decide about the services."""

from dataclasses import dataclass
from pathlib import Path

from ....machinery import Key


@dataclass(frozen=True, kw_only=True)
class ServiceOptions:
    """The defaults are Kyverno's. Times are in seconds, and a limit of 0 is no limit."""

    namespace: str = "kyverno"
    config_name: str = "kyverno"
    metrics_config_name: str = "kyverno-metrics"
    version: str = "unknown"
    resync: float = 900.0
    omit_events: frozenset[str] = frozenset()

    cache_config_maps: bool = True
    deferred_loading: bool = True
    max_global_entries: int = 0
    exception_namespace: str = ""  # `*` for all; with none there are no exceptions

    tenant_service_calls: bool = False
    max_response_length: int = 2_000_000
    call_timeout: float = 30.0
    scoped_token: Path = Path("/var/run/secrets/kyverno/apicall/token")
    api_token: Path = Path("/var/run/secrets/kubernetes.io/serviceaccount/token")  # never sent

    pull_secrets: tuple[Key, ...] = ()
    insecure_registry: bool = False
    credential_helpers: tuple[str, ...] = ()
