"""Reads an image's manifest and configuration, by the OCI distribution protocol.

Whatever is fetched by digest is checked against it. No layer is fetched, and nothing is cached.
"""

import hashlib
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode, urlsplit
from urllib.request import parse_http_list

import msgspec

from ....policy import LookupFailed, Manifest, PolicyError, Settings, parse_image
from . import web
from .logins import DOCKER_HUB, Login, Logins, registry_name

_TIMEOUT = 30.0
_MAX_LENGTH = 4 * 2**20  # what the protocol lets a registry hold a manifest to
_MAX_NESTING = 4
_PLATFORM = ("linux", "amd64")
_DIGEST = re.compile(r"(sha256|sha512):[0-9a-f]{64,128}")
_MANIFESTS = ", ".join(
    [
        "application/vnd.oci.image.index.v1+json",
        "application/vnd.oci.image.manifest.v1+json",
        "application/vnd.docker.distribution.manifest.list.v2+json",
        "application/vnd.docker.distribution.manifest.v2+json",
    ]
)


class _Platform(msgspec.Struct):
    os: str = _PLATFORM[0]
    architecture: str = _PLATFORM[1]


class _Descriptor(msgspec.Struct):
    digest: str
    platform: _Platform | None = None


class _Outline(msgspec.Struct):
    """What leads from a manifest, or a list of them, to the configuration."""

    config: _Descriptor | None = None
    manifests: list[_Descriptor] | None = None


class Registries:
    def __init__(self, logins: Logins, settings: Callable[[], Settings], *, insecure: bool) -> None:
        self._logins, self._settings, self._insecure = logins, settings, insecure

    def image(self, reference: str, credentials: Manifest | None) -> Manifest:
        given = credentials or {}
        registry, name, identifier = self._locate(reference)
        login = self._logins.find(
            registry, name, given.get("secrets") or (), given.get("providers") or ()
        )
        insecure = self._insecure or bool(given.get("allowInsecureRegistry"))
        repository = _Repository(registry, name, login, insecure)
        try:
            top = repository.read("manifests", identifier)
            manifest, config = _descend(repository, top)
            digest = identifier if ":" in identifier else _digest("sha256", top)
            return {
                "image": reference,
                "resolvedImage": f"{registry}/{name}@{digest}",
                "registry": registry,
                "repository": name,
                "identifier": identifier,
                "manifest": web.parse_json(manifest, "its manifest"),
                "manifestList": None if manifest is top else web.parse_json(top, "its index"),
                "configData": web.parse_json(repository.read("blobs", config), "its configuration"),
            }
        except LookupFailed as error:
            raise LookupFailed(f"cannot read the image {reference}: {error}") from error

    def _locate(self, reference: str) -> tuple[str, str, str]:
        """Its registry, its repository, and its digest or else its tag."""
        try:
            image = parse_image(reference, default_registry=self._settings().default_registry)
        except PolicyError as error:
            raise LookupFailed(str(error)) from error
        registry, path = registry_name(image.registry), image.path
        if registry == DOCKER_HUB and "/" not in path:
            path = f"library/{path}"
        return registry, path, image.digest or image.tag


def _descend(repository: "_Repository", manifest: bytes) -> tuple[bytes, str]:
    """The manifest for our platform, and the digest of its configuration."""
    for _ in range(_MAX_NESTING):
        try:
            outline = msgspec.json.decode(manifest, type=_Outline)
        except (ValueError, RecursionError):
            break
        if outline.config is not None:
            return manifest, _checked(outline.config.digest)
        if outline.manifests is None:
            break
        ours = [one for one in outline.manifests if one.platform in (None, _Platform())]
        if not ours:
            raise LookupFailed(f"it has no variant for {'/'.join(_PLATFORM)}")
        manifest = repository.read("manifests", _checked(ours[0].digest))
    raise LookupFailed("it has neither an OCI manifest nor a Docker one of schema 2")


def _checked(digest: str) -> str:
    if not _DIGEST.fullmatch(digest):
        raise LookupFailed(f"{digest[:80]!r} is not a SHA-256 or SHA-512 digest")
    return digest


def _digest(algorithm: str, content: bytes) -> str:
    return f"{algorithm}:{hashlib.new(algorithm, content).hexdigest()}"


class _Repository:
    """One conversation with a registry, which learns its scheme and how to log in on the way."""

    def __init__(self, registry: str, name: str, login: Login | None, insecure: bool) -> None:
        self._registry, self._name, self._login, self._insecure = registry, name, login, insecure
        self._scheme = ""
        self._headers: dict[str, str] = {}

    def read(self, what: str, identifier: str) -> bytes:
        algorithm = _checked(identifier).partition(":")[0] if ":" in identifier else ""
        path = f"{self._registry}/v2/{self._name}/{what}/{identifier}"
        answer = self._get(path)
        # After a redirect, a challenge might be another host's attempt to be given the login.
        if answer.status == 401 and urlsplit(answer.call.url).netloc == self._registry:
            self._headers = self._meet(answer.headers.get("WWW-Authenticate", ""))
            answer = self._get(path) if self._headers else answer
        content = self._content(answer)
        if algorithm and _digest(algorithm, content) != identifier:
            raise LookupFailed(f"what the registry sent for {identifier} has another digest")
        return content

    def _get(self, path: str) -> web.Answer:
        def get(scheme: str) -> web.Answer:
            call = web.Call(f"{scheme}://{path}", headers=self._headers, accept=_MANIFESTS)
            answer, self._scheme = self._fetch(call), scheme
            return answer

        if self._scheme:
            return get(self._scheme)
        try:
            return get("https")
        except web.Unreachable as error:
            if not self._insecure:
                raise LookupFailed(
                    f"{error}. A registry with no trusted certificate needs allowInsecureRegistry."
                ) from error
        return get("http")

    def _fetch(self, call: web.Call) -> web.Answer:
        verify = not self._insecure
        return web.fetch(replace(call, verify=verify, timeout=_TIMEOUT, max_length=_MAX_LENGTH))

    def _content(self, answer: web.Answer) -> bytes:
        if answer.status not in (401, 403):
            return answer.content()
        if self._login is None:
            raise LookupFailed(f"{self._registry} wants a login, and no pull Secret has one for it")
        raise LookupFailed(f"{self._registry} refused the login for {self._name}")

    def _meet(self, challenge: str) -> dict[str, str]:
        scheme, _, rest = challenge.partition(" ")
        login = self._login or Login()
        password = {"Authorization": web.basic(*login.pair())} if any(login.pair()) else {}
        if scheme.lower() != "bearer":
            return password
        pairs = (item.partition("=") for item in parse_http_list(rest))
        asked = {name.strip().lower(): value.strip('"') for name, _, value in pairs}
        token = login.registrytoken or self._token(asked, password, login.identitytoken)
        return {"Authorization": f"Bearer {token}"}

    def _token(self, asked: dict[str, str], password: dict[str, str], refresh_token: str) -> Any:
        realm = asked.get("realm", "")
        if not realm.startswith("https://") and not self._insecure:
            raise LookupFailed(f"{self._registry} names a token server that does not use HTTPS")
        query = {"service": asked.get("service", ""), "scope": f"repository:{self._name}:pull"}
        if refresh_token:
            query |= {
                "grant_type": "refresh_token",
                "refresh_token": refresh_token,
                "client_id": "kubeloop",
            }
            form = "application/x-www-form-urlencoded"
            call = web.Call(realm, "POST", body=urlencode(query).encode(), content_type=form)
        else:
            url = f"{realm}{'&' if '?' in realm else '?'}{urlencode(query)}"
            call = web.Call(url, headers=password)
        granted = web.parse_json(self._content(self._fetch(call)), f"the answer to {call}")
        token = isinstance(granted, dict) and (granted.get("token") or granted.get("access_token"))
        if not token:
            raise LookupFailed(f"the answer to {call} has no token")
        return token
