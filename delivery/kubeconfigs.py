"""Makes a tenant's kubeconfig safe to use beside the controller's own credentials.

Only listed fields survive, so it can neither read a local file nor start a program. No message
from here quotes the kubeconfig's content.
"""

from typing import Any

import msgspec
import yaml

from .results import DeliveryError
from .safe_yaml import LOADER, vetted

_MOST_ALIASES = 10  # each can multiply the size
_NULLS = ("", "~", "null")
# These providers' settings name files and programs.
_LOCAL_SETTINGS = ("cmd-path", "cmd-args", "idp-certificate-authority")


class _Part(msgspec.Struct, rename="kebab", omit_defaults=True):
    pass


class _Cluster(_Part):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority_data: str = ""
    proxy_url: str = ""


class _AuthProvider(_Part):
    name: str = ""
    config: dict[str, str] = {}


class _User(_Part):
    client_certificate_data: str = ""
    client_key_data: str = ""
    token: str = ""
    username: str = ""
    password: str = ""
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}
    auth_provider: _AuthProvider | None = None
    exec: Any = None  # read only to be refused


class _Context(_Part):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _NamedCluster(_Part):
    name: str = ""
    cluster: _Cluster | None = None


class _NamedUser(_Part):
    name: str = ""
    user: _User | None = None


class _NamedContext(_Part):
    name: str = ""
    context: _Context | None = None


class _Config(_Part):
    clusters: list[_NamedCluster] = []
    users: list[_NamedUser] = []
    contexts: list[_NamedContext] = []
    current_context: str = ""


def restrict(text: bytes) -> tuple[dict[str, Any], str]:
    """Return what is left of the kubeconfig, and its current context's namespace."""
    config = _parse(text)
    if not config.clusters:
        raise DeliveryError("Expected to find at least one cluster in kubeconfig")
    for entry in config.users:
        if entry.user and entry.user.exec is not None:
            raise DeliveryError(
                f"The kubeconfig's user '{entry.name}' has 'exec', which is not allowed since it "
                "would run a program as the controller. Give it a token or a client certificate"
            )
        if entry.user and entry.user.auth_provider:
            for name in _LOCAL_SETTINGS:
                entry.user.auth_provider.config.pop(name, None)
    context = next((c.context for c in config.contexts if c.name == config.current_context), None)
    # Left to itself, client-go would fall back on a server at localhost:8080.
    if context is None or not any(
        c.name == context.cluster and c.cluster and c.cluster.server for c in config.clusters
    ):
        raise DeliveryError("Expected the kubeconfig's current-context to lead to a server")
    return {"apiVersion": "v1", "kind": "Config", **msgspec.to_builtins(config)}, context.namespace


def _parse(text: bytes) -> _Config:
    try:
        try:
            document = msgspec.json.decode(text)  # JSON may be indented with tabs
        except ValueError:
            document = yaml.load(vetted(text, most_aliases=_MOST_ALIASES), LOADER)
        return msgspec.convert(_without_nulls(document or {}), _Config, strict=False)
    except msgspec.ValidationError as error:
        raise DeliveryError(f"Parsing kubeconfig: {error}") from None
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = "it is not text, or has too much nesting or too many aliases"
        if mark:
            problem = f"line {mark.line + 1} is not valid YAML"
        raise DeliveryError(f"Parsing kubeconfig: {problem}") from None


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        given = ((k, v) for k, v in value.items() if v is not None and v not in _NULLS)
        return {key: _without_nulls(item) for key, item in given}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    return value
