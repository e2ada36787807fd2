"""Finds and reads kubeconfigs by kubectl's rules. Mirrors client-go's tools/clientcmd.

The `kubernetes` package's loader differs from kubectl where it matters: the last current-context
wins, a token file is read only once, a failing plugin makes requests anonymous, and impersonation
is dropped. No message from here quotes a file's content, which holds secrets.
"""

import base64
import binascii
import json
import os
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

import msgspec
import yaml

from ..machinery.codec import decode
from .credentials import Credentials, Proof, Source, bearer, ca_file, fixed, key_pair, token_file
from .endpoint import Endpoint
from .errors import ConfigError, CredentialsError
from .exec_plugin import ExecConfig, ExecPlugin
from .oidc import OidcProvider
from .settings import SERVICE_ACCOUNT, Settings, basic, load_in_cluster, looks_like_a_pod

T = TypeVar("T")


class _Context(msgspec.Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Cluster(msgspec.Struct, rename="kebab"):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[dict[str, Any]] = []


class _AuthProvider(msgspec.Struct):
    name: str
    config: dict[str, str] = {}


class _User(msgspec.Struct, rename="kebab"):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    username: str = ""
    password: str = ""
    exec: ExecConfig | None = None
    auth_provider: _AuthProvider | None = None
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


class _Named(msgspec.Struct):
    name: str = ""
    cluster: dict[str, Any] = {}
    user: dict[str, Any] = {}
    context: dict[str, Any] = {}


class _File(msgspec.Struct, rename="kebab"):
    current_context: str = ""
    clusters: list[_Named] = []
    users: list[_Named] = []
    contexts: list[_Named] = []


class _Read(NamedTuple):
    path: Path
    content: _File


def load_settings(kubeconfig: str | os.PathLike[str] | None, context: str | None) -> Settings:
    """Use `kubeconfig`, else KUBECONFIG, else the Pod's account, else ~/.kube/config."""
    if kubeconfig is not None:
        paths = [Path(kubeconfig).expanduser()]
    elif listed := os.environ.get("KUBECONFIG"):
        paths = [Path(name).expanduser() for name in listed.split(os.pathsep) if name]
        if not (paths := [path for path in paths if path.exists()]):
            raise ConfigError(f"no file in KUBECONFIG ({listed}) exists: correct it or unset it")
    elif context is None and looks_like_a_pod():
        return load_in_cluster(SERVICE_ACCOUNT)
    elif (home := Path(os.path.expanduser("~/.kube/config"))).exists():
        paths = [home]
    else:
        raise ConfigError(
            f"no cluster is configured: KUBECONFIG is not set, {home} does not exist, and this is "
            "no Pod with a service account. Name a kubeconfig (`kubeloop cluster` makes one)."
        )
    try:
        return _resolve([_Read(path.absolute(), _read(path)) for path in paths], context)
    except (ConfigError, CredentialsError) as error:
        raise ConfigError(f"kubeconfig {', '.join(map(str, paths))}: {error}") from None


class _Loader(yaml.SafeLoader):
    """Leaves numbers and dates as text: a name or password may look like one."""


for _tag in ("int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def _read(path: Path) -> _File:
    try:
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))
        try:
            document = decode(text)  # JSON may be indented with tabs
        except ValueError:
            document = yaml.load(text, _Loader)
        return msgspec.convert(_without_nulls(document or {}), _File)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}. Check the path.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(f"line {line} of {path.name} is not valid YAML: correct it") from None
    except (yaml.YAMLError, UnicodeError, RecursionError):
        raise ConfigError(f"{path.name} is not YAML text in UTF-8 or UTF-16") from None
    except msgspec.ValidationError as error:
        raise ConfigError(f"{path.name} is not shaped like a kubeconfig: {error}") from None


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_nulls(item) for name, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _find(files: list[_Read], what: str, name: str, shape: type[T]) -> tuple[T, Path]:
    """The first entry of that name, whole, and the file that its paths are relative to."""
    entries = [(e, file.path) for file in files for e in getattr(file.content, f"{what}s")]
    for entry, path in entries:
        if entry.name == name:
            try:
                return msgspec.convert(getattr(entry, what), shape, strict=False), path
            except msgspec.ValidationError as error:
                raise ConfigError(f"the {what} {name!r} is malformed: {error}") from None
    known = ", ".join(sorted({entry.name for entry, _ in entries})) or "none"
    raise ConfigError(f"there is no {what} named {name!r}. Its {what}s are: {known}.")


def _resolve(files: list[_Read], name: str | None) -> Settings:
    if not any(file.content.clusters or file.content.contexts for file in files):
        raise ConfigError("it is empty: it needs a cluster, a context and a current-context")
    name = name or next(filter(None, (file.content.current_context for file in files)), None)
    if name is None:
        raise ConfigError("it has no current-context: choose one with `kubectl config use-context`")
    context, _ = _find(files, "context", name, _Context)
    cluster, cluster_file = _find(files, "cluster", context.cluster, _Cluster)
    user, user_file = _User(), cluster_file
    if context.user:
        user, user_file = _find(files, "user", context.user, _User)
    if not cluster.server:
        raise ConfigError(f"the cluster {context.cluster!r} has no server: give its URL")

    ca = _pem(cluster, "certificate_authority", cluster_file)
    if ca is not None and cluster.insecure_skip_tls_verify:
        raise ConfigError(
            f"the cluster {context.cluster!r} has both a certificate authority and "
            "insecure-skip-tls-verify: remove one"
        )
    sources = [] if ca is None else [ca_file(ca) if isinstance(ca, Path) else fixed(Proof(ca=ca))]
    sources += _static_sources(user, user_file)
    if user.exec is not None and len(sources) == (ca is not None):
        if os.sep in user.exec.command:
            user.exec.command = str(user_file.parent / user.exec.command)
        sources.append(Source(ExecPlugin(user.exec, _cluster_info(cluster, ca))))
    endpoint = Endpoint.parse(
        cluster.server,
        verify=not cluster.insecure_skip_tls_verify,
        server_name=cluster.tls_server_name or None,
        proxy=cluster.proxy_url or None,
    )
    return Settings(
        endpoint,
        Credentials(sources),
        context.namespace or "default",
        not cluster.disable_compression,
        _impersonation(user),
    )


def _pem(entry: _Cluster | _User, field: str, file: Path) -> bytes | Path | None:
    """A field's inline data, or else its file."""
    if inline := getattr(entry, f"{field}_data"):
        try:
            return base64.b64decode("".join(inline.split()), validate=True)
        except (binascii.Error, ValueError):
            raise ConfigError(f"{field.replace('_', '-')}-data is not base64") from None
    return file.parent / str(name) if (name := getattr(entry, field)) else None


def _static_sources(user: _User, file: Path) -> list[Source]:
    sources = []
    certificate, key = _pem(user, "client_certificate", file), _pem(user, "client_key", file)
    if certificate is not None and key is not None:
        sources.append(key_pair(certificate, key))
    elif certificate is not None or key is not None:
        raise ConfigError("the user needs both a client-certificate and a client-key, or neither")

    if user.token_file and (not user.token or os.access(file.parent / user.token_file, os.R_OK)):
        sources.append(token_file(file.parent / user.token_file))
    elif user.token:
        sources.append(fixed(Proof(bearer(user.token, "the user's entry"))))
    elif user.username or user.password:
        sources.append(fixed(Proof(basic(user.username, user.password))))
    elif user.auth_provider is not None:
        if user.auth_provider.name != "oidc":
            raise ConfigError(
                f"Kubernetes has removed the auth-provider {user.auth_provider.name!r}: use your "
                "cloud's exec plugin, such as gke-gcloud-auth-plugin or kubelogin"
            )
        sources.append(Source(OidcProvider(user.auth_provider.config, file)))
    return sources


def _cluster_info(cluster: _Cluster, ca: bytes | Path | None) -> dict[str, Any]:
    extensions = {entry.get("name"): entry.get("extension") for entry in cluster.extensions}
    info = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": ca.read_bytes() if isinstance(ca, Path) else ca,
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
        "config": extensions.get("client.authentication.k8s.io/exec"),
    }
    return {name: value for name, value in info.items() if value}


def _impersonation(user: _User) -> list[tuple[str, str]]:
    headers = [("Impersonate-Group", group) for group in user.as_groups]
    for name, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(name, safe='')}", value) for value in values]
    if user.as_uid:
        headers.append(("Impersonate-Uid", user.as_uid))
    if headers and not user.as_user:
        raise ConfigError("as-groups, as-uid and as-user-extra need `as`, the user to act as")
    return [("Impersonate-User", user.as_user), *headers] if user.as_user else []
