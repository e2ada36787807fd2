"""Who we are to a registry: from pull Secrets first, then from credential helpers.

A login is offered only to the registry that it names.
"""

import base64
import logging
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import msgspec

from ....client import ApiError, NotFound
from ....informers import StaleCache, drop_managed_fields
from ....machinery import Key, Object, Stop
from ....manager import Manager
from ....policy import LookupFailed
from ..kinds import SECRET
from .options import ServiceOptions

log = logging.getLogger("kubeloop.kyverno")

DOCKER_HUB = "index.docker.io"

_HUB_ALIASES = ("docker.io", "registry-1.docker.io")
_HELPER_TIMEOUT = 30.0
# Each cloud's registries, and the docker-credential-* program that knows that cloud's identities.
_CLOUDS = {
    "amazon": (r"[0-9]{12}\.dkr\.ecr(-fips)?\.[a-z0-9-]+\.amazonaws\.com(\.cn)?", "ecr-login"),
    "azure": (r".+\.azurecr\.(io|cn|de|us)", "acr-env"),
    "google": (r"(.+\.)?gcr\.io|.+\.pkg\.dev", "gcr"),
}
HELPERS = ("default", "github", *_CLOUDS)


class Login(msgspec.Struct, frozen=True):
    """An entry of a Docker configuration."""

    username: str = ""
    password: str = ""
    auth: str = ""  # both of those, in base64
    identitytoken: str = ""  # an OAuth refresh token
    registrytoken: str = ""  # a bearer token

    def pair(self) -> tuple[str, str]:
        if not self.auth:
            return self.username, self.password
        try:
            username, _, password = base64.b64decode(f"{self.auth}==").decode().partition(":")
        except ValueError:
            raise LookupFailed("the `auth` of a registry's login is not base64") from None
        return username, password

    def __repr__(self) -> str:
        return "<Login>"


class _DockerConfig(msgspec.Struct):
    auths: dict[str, Login] = {}
    helpers: dict[str, str] = msgspec.field(default_factory=dict, name="credHelpers")
    store: str = msgspec.field(default="", name="credsStore")


def registry_name(host: str) -> str:
    return DOCKER_HUB if host.lower() in _HUB_ALIASES else host.lower()


def secret_key(text: str, namespace: str) -> Key:
    """Read `name` or `namespace/name`. Raises ValueError."""
    key = Key.parse(text.strip())
    return Key(key.namespace or namespace, key.name)


class Logins:
    """Caches the Secrets that the operator named, each through a watch of its own, and no other."""

    def __init__(self, manager: Manager, options: ServiceOptions) -> None:
        self._client, self._options = manager.client, options
        self._listers = {
            key: manager.informers.get(
                SECRET,
                namespace=key.namespace,
                field_selector={"metadata.name": key.name},
                transform=drop_managed_fields,
            ).lister
            for key in options.pull_secrets
        }

    def find(
        self, registry: str, repository: str, secrets: Sequence[str], helpers: Sequence[str]
    ) -> Login | None:
        """A rule's own `secrets` and `helpers` come before the operator's."""
        try:
            keys = [secret_key(name, self._options.namespace) for name in secrets]
            for key in dict.fromkeys([*keys, *self._listers]):
                if login := _best(self._auths(key), registry, repository):
                    return login
        except (ApiError, StaleCache, ValueError) as error:
            raise LookupFailed(f"cannot read a pull Secret: {error}") from error
        for helper in dict.fromkeys([*helpers, *self._options.credential_helpers]):
            if login := _from_helper(helper, registry, repository):
                return login
        return None

    def _auths(self, key: Key) -> Mapping[str, Login]:
        """As for a Pod, a Secret that is missing or unusable is passed over."""
        secret = self._secret(key)
        data = {} if secret is None else secret.at("data", default={})
        try:
            if ".dockercfg" in data:
                text = base64.b64decode(data[".dockercfg"])
                return msgspec.json.decode(text, type=dict[str, Login])
            text = base64.b64decode(data[".dockerconfigjson"])
            return msgspec.json.decode(text, type=_DockerConfig).auths
        except (KeyError, ValueError):
            why = "does not exist" if secret is None else "holds no Docker configuration"
            log.warning("the pull Secret %s %s", key, why)
            return {}

    def _secret(self, key: Key) -> Object | None:
        if key in self._listers:
            return self._listers[key].get(key)
        try:
            return self._client.get(SECRET, key)
        except NotFound:
            return None


def _best(auths: Mapping[str, Login], registry: str, repository: str) -> Login | None:
    """The kubelet's rules: a glob for each label of the host, and the longest path wins."""
    fitting = []
    for name, login in auths.items():
        host, _, path = name.rpartition("://")[2].partition("/")
        path = re.sub(r"^v[12](/|$)", "", path).strip("/")
        if (
            login != Login()
            and _same_host(registry_name(host), registry)
            and (not path or f"{repository}/".startswith(f"{path}/"))
        ):
            fitting.append(((len(path), "*" not in host), login))
    return max(fitting, key=lambda found: found[0])[1] if fitting else None


def _same_host(pattern: str, host: str) -> bool:
    (names, _, wanted_port), (name, _, port) = pattern.partition(":"), host.partition(":")
    globs, labels = names.split("."), name.split(".")
    fits = len(globs) == len(labels) and all(map(fnmatchcase, labels, globs))
    return fits and wanted_port == port


def _from_helper(helper: str, registry: str, repository: str) -> Login | None:
    if helper not in HELPERS:
        raise LookupFailed(f"{helper!r} is no credential provider: use {', '.join(HELPERS)}")
    if helper == "default":
        return _from_docker_config(registry, repository)
    if helper == "github":
        token = os.environ.get("GITHUB_TOKEN") if registry == "ghcr.io" else None
        return Login(os.environ.get("GITHUB_ACTOR") or "unset", token) if token else None
    hosts, program = _CLOUDS[helper]
    return _ask(program, registry) if re.fullmatch(hosts, registry) else None


def _from_docker_config(registry: str, repository: str) -> Login | None:
    path = Path(os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker"), "config.json")
    try:
        config = msgspec.json.decode(path.read_bytes(), type=_DockerConfig)
    except FileNotFoundError:
        return None
    except (OSError, ValueError):
        raise LookupFailed(f"{path} is not a readable Docker configuration") from None
    server = f"https://{DOCKER_HUB}/v1/" if registry == DOCKER_HUB else registry
    program = config.helpers.get(server) or config.store
    asked = _ask(program, server) if program else None
    return asked or _best(config.auths, registry, repository)


def _ask(helper: str, server: str) -> Login | None:
    """Docker's protocol for credential helpers. Without an answer the image may yet be public."""
    name = f"docker-credential-{helper}"
    program = shutil.which(name)
    if program is None:
        log.warning("no login for %s: %s is not on PATH", server, name)
        return None
    try:
        answer = _run([program, "get"], server)
        username, secret = str(answer["Username"]), str(answer["Secret"])
    except (OSError, subprocess.TimeoutExpired, KeyError, TypeError, ValueError):
        log.warning("%s gave no login for %s", name, server)
        return None
    return Login(identitytoken=secret) if username == "<token>" else Login(username, secret)


def _run(command: Iterable[str], question: str) -> Any:
    pipe = subprocess.PIPE
    with (
        subprocess.Popen([*command], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as process,
        Stop.current().on_set(process.kill),
    ):
        try:
            return msgspec.json.decode(process.communicate(question.encode(), _HELPER_TIMEOUT)[0])
        finally:
            process.kill()
