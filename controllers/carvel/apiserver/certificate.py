"""The server's self-signed certificate, and the TLS settings that go with it."""

import datetime
import ipaddress
import logging
import os
import secrets
import ssl
import tempfile
import threading
from pathlib import Path
from typing import TypeAlias

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from ....machinery import KubeloopError
from .ciphers import openssl_names
from .options import ApiServerOptions

log = logging.getLogger("kubeloop.carvel.apiserver")

_Key: TypeAlias = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey
_PEM = serialization.Encoding.PEM
_FILE = "kubeloop-package-api.pem"
# It is renewed only at a start, so it must outlast any run.
_LIFETIME, _RENEW_BEFORE = datetime.timedelta(days=3650), datetime.timedelta(days=1825)


class ServingCertificate:
    def __init__(self, options: ApiServerOptions) -> None:
        self.host_name = options.host_name
        self._folder = options.certificate_folder
        self._suites = openssl_names(options.cipher_suites) if options.cipher_suites else None
        if self._suites == []:
            log.warning("no TLS 1.2 cipher suite in the list can be used: serving TLS 1.3 only")
        # The key decides which suites can be chosen, and only one of them has to be possible.
        self._elliptic = bool(self._suites) and all("ECDSA" in s for s in self._suites or ())
        self._lock = threading.Lock()  # guards _context
        try:
            self._pem = self._saved() or self._save(_generate(self.host_name, self._elliptic))
            self._context = ("", self._new_context(""))
        except OSError as error:
            raise KubeloopError(
                f"cannot keep the package API's certificate in "
                f"{self._folder or tempfile.gettempdir()}: {error}. Mount a writable volume there."
            ) from error
        self.public = x509.load_pem_x509_certificate(self._pem)

    def context(self, authorities: str) -> ssl.SSLContext:
        """For a new connection, whose client may show a certificate from one of these."""
        with self._lock:
            if self._context[0] != authorities:
                self._context = (authorities, self._new_context(authorities))
            return self._context[1]

    def _new_context(self, authorities: str) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        only_new = self._suites == []
        context.minimum_version = ssl.TLSVersion.TLSv1_3 if only_new else ssl.TLSVersion.TLSv1_2
        if self._suites:
            context.set_ciphers(":".join(self._suites))
        # A resumed session has no chain of certificates to check.
        context.options |= ssl.OP_NO_TICKET | ssl.OP_NO_RENEGOTIATION
        context.num_tickets = 0
        # From a file of its own, since another replica may have replaced the saved one.
        with tempfile.NamedTemporaryFile(dir=self._folder, buffering=0) as file:
            file.write(self._pem)
            context.load_cert_chain(file.name)
        if authorities:
            context.load_verify_locations(cadata=authorities)
            context.verify_mode = ssl.CERT_OPTIONAL
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as in Go, no root is needed
        return context

    def _saved(self) -> bytes | None:
        if self._folder is None:
            return None
        try:
            pem = Path(self._folder, _FILE).read_bytes()
            certificate = x509.load_pem_x509_certificate(pem)
            key = serialization.load_pem_private_key(pem, None)
        except (FileNotFoundError, ValueError, TypeError):
            return None
        usable = (
            is_valid_for(certificate, self.host_name, _RENEW_BEFORE)
            and key.public_key() == certificate.public_key()
            and isinstance(key, ec.EllipticCurvePrivateKey) == self._elliptic
        )
        return pem if usable else None

    def _save(self, pem: bytes) -> bytes:
        if self._folder is not None:
            os.makedirs(self._folder, mode=0o700, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
                file.write(pem)
            os.replace(file.name, Path(self._folder, _FILE))
        return pem


def is_valid_for(
    certificate: x509.Certificate, host_name: str, margin: datetime.timedelta = datetime.timedelta()
) -> bool:
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (x509.ExtensionNotFound, ValueError):
        return False
    lasts = certificate.not_valid_after_utc > datetime.datetime.now(datetime.UTC) + margin
    return lasts and host_name in names.get_values_for_type(x509.DNSName)


def _generate(host_name: str, elliptic: bool) -> bytes:
    key: _Key = (
        ec.generate_private_key(ec.SECP256R1())
        if elliptic
        else rsa.generate_private_key(65537, 2048)
    )
    # Unique, because verifiers look a bundle's certificates up by subject.
    common_name = f"kubeloop-package-api-{secrets.token_hex(8)}"
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])
    names = [x509.DNSName(host_name), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
    now = datetime.datetime.now(datetime.UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(hours=1))
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False)
        .add_extension(x509.SubjectAlternativeName(names), False)
        .sign(key, hashes.SHA256())
    )
    return certificate.public_bytes(_PEM) + key.private_bytes(
        _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
