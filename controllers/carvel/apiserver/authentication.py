"""Who is asking. Mirrors k8s.io/apiserver's delegating authenticator.

In order: the user that the front proxy names, a client certificate, a bearer token, anonymous.
Identity headers count only on a connection that the front proxy's certificate opened.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias
from urllib.parse import unquote

from cryptography import x509
from cryptography.x509.oid import NameOID

from ....client import Client
from ....machinery import Kind
from .refusals import Refusal
from .reviews import Reviews
from .trust import Trust, TrustSource, vouches

Headers: TypeAlias = Mapping[str, Sequence[str]]  # every value, by the lower-case name

_TOKEN_REVIEW = Kind("authentication.k8s.io/v1", "TokenReview")
_AUTHENTICATED, _UNAUTHENTICATED = "system:authenticated", "system:unauthenticated"


@dataclass
class User:
    name: str
    groups: list[str]
    uid: str = ""
    extra: dict[str, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # The aggregator's own probes come with no group, and discovery is granted to this one.
        if self.name == "system:anonymous" or {_AUTHENTICATED, _UNAUTHENTICATED} & {*self.groups}:
            return
        self.groups.append(_AUTHENTICATED)


class Authenticator:
    def __init__(self, trust: TrustSource, review_ttl: float) -> None:
        self._trust = trust
        self._tokens = Reviews(_TOKEN_REVIEW, review_ttl)

    def identify(self, client: Client, headers: Headers, chain: Sequence[x509.Certificate]) -> User:
        """Credentials that fail are refused. Only a request with none is anonymous."""
        trust = self._trust.current()
        from_proxy = _is_proxy(trust, chain)
        if from_proxy and (user := _named_by_proxy(trust, headers)):
            return user
        if vouches(trust.client_authorities, chain) and (name := _common_name(chain[0])):
            return User(name, _subject(chain[0], NameOID.ORGANIZATION_NAME))
        scheme, _, token = _first(headers, ["authorization"]).partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        if token and (user := self._bearer(client, token)):
            return user
        if token or (chain and not from_proxy):
            raise Refusal(401, "Unauthorized")
        return User("system:anonymous", [_UNAUTHENTICATED])

    def _bearer(self, client: Client, token: str) -> User | None:
        status = self._tokens.status(client, {"token": token})
        if not status.get("authenticated"):
            return None
        user = status["user"]
        groups = list(user.get("groups") or ())
        return User(user["username"], groups, user.get("uid", ""), user.get("extra") or {})


def _is_proxy(trust: Trust, chain: Sequence[x509.Certificate]) -> bool:
    if not vouches(trust.proxy_authorities, chain):
        return False
    return not trust.proxy_names or _common_name(chain[0]) in trust.proxy_names


def _named_by_proxy(trust: Trust, headers: Headers) -> User | None:
    name = _first(headers, trust.user_headers)
    if not name:
        return None
    extra: dict[str, list[str]] = {}
    for prefix in map(str.lower, trust.extra_prefixes):
        for header, values in headers.items():
            if header.startswith(prefix):
                extra.setdefault(unquote(header.removeprefix(prefix)), []).extend(values)
    groups = _values(headers, trust.group_headers)
    return User(name, groups, _first(headers, trust.uid_headers), extra)


def _values(headers: Headers, names: Sequence[str]) -> list[str]:
    return [value for name in names for value in headers.get(name.lower(), ()) if value]


def _first(headers: Headers, names: Sequence[str]) -> str:
    return next(iter(_values(headers, names)), "")


def _common_name(certificate: x509.Certificate) -> str:
    return "".join(_subject(certificate, NameOID.COMMON_NAME)[-1:])  # the last, as Go takes it


def _subject(certificate: x509.Certificate, oid: x509.ObjectIdentifier) -> list[str]:
    return [str(attribute.value) for attribute in certificate.subject.get_attributes_for_oid(oid)]
