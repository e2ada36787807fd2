"""Whose certificates count, by the ConfigMap that kube-apiserver keeps for extension servers.

A change applies to the next request, also on a connection that is already open. While the
ConfigMap is missing or unreadable the last good settings stay, and before any nobody is trusted.
"""

import contextlib
import datetime
import logging
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import msgspec
from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import Encoding

from ....informers import InformerFactory
from ....machinery import Key, Stop
from ..kinds import CONFIG_MAP

log = logging.getLogger("kubeloop.carvel.apiserver")

SETTINGS = Key("kube-system", "extension-apiserver-authentication")


@dataclass(frozen=True)
class Trust:
    bundle: str = ""
    """Both kinds of authority as PEM, for the TLS handshake, which cannot tell them apart."""
    proxy_authorities: Sequence[x509.Certificate] = ()
    client_authorities: Sequence[x509.Certificate] = ()
    proxy_names: Sequence[str] = ()
    user_headers: Sequence[str] = ()
    uid_headers: Sequence[str] = ()
    group_headers: Sequence[str] = ()
    extra_prefixes: Sequence[str] = ()

    @classmethod
    def parse(cls, data: Mapping[str, str]) -> Self:
        """Raises ValueError."""

        def authorities(key: str) -> list[x509.Certificate]:
            return x509.load_pem_x509_certificates(data[key].encode()) if data.get(key) else []

        def strings(key: str) -> list[str]:
            text = data.get(f"requestheader-{key}") or "null"
            return msgspec.json.decode(text, type=list[str] | None) or []

        proxies, clients = map(authorities, ("requestheader-client-ca-file", "client-ca-file"))
        return cls(
            bundle="".join(ca.public_bytes(Encoding.PEM).decode() for ca in proxies + clients),
            proxy_authorities=proxies,
            client_authorities=clients,
            proxy_names=strings("allowed-names"),
            user_headers=strings("username-headers"),
            uid_headers=strings("uid-headers"),
            group_headers=strings("group-headers"),
            extra_prefixes=strings("extra-headers-prefix"),
        )


def vouches(authorities: Sequence[x509.Certificate], chain: Sequence[x509.Certificate]) -> bool:
    """Whether a chain that the handshake verified is still valid, and one of these signed it."""
    now = datetime.datetime.now(datetime.UTC)
    for certificate in chain:
        if certificate.not_valid_after_utc < now:
            return False
        for authority in authorities:
            with contextlib.suppress(ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
                certificate.verify_directly_issued_by(authority)
                return True
    return False


class TrustSource:
    def __init__(self, informers: InformerFactory) -> None:
        # The role extension-apiserver-authentication-reader allows this one name only.
        self._informer = informers.get(
            CONFIG_MAP,
            namespace=SETTINGS.namespace,
            field_selector={"metadata.name": SETTINGS.name},
        )
        self._lock = threading.Lock()  # guards the two fields below
        self._trust = Trust()
        self._version = ""

    def wait_for_sync(self, stop: Stop) -> bool:
        if not self._informer.wait_for_sync(stop=stop):
            return False
        if not self.current().proxy_authorities:
            log.warning(
                "the ConfigMap %s names no front proxy, so requests through kube-apiserver will "
                "be refused. Start kube-apiserver with --requestheader-client-ca-file.",
                SETTINGS,
            )
        return True

    def current(self) -> Trust:
        with self._lock:
            settings = self._informer.lister.get(SETTINGS)
            if settings is not None and settings.resource_version != self._version:
                self._version = settings.resource_version
                try:
                    self._trust = Trust.parse(settings.get("data") or {})
                except ValueError as error:
                    log.error("ignored a change to the ConfigMap %s: %s", SETTINGS, error)
            return self._trust
