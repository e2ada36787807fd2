"""Builds the TLS context for a cluster."""

import os
import ssl
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from .credentials import Proof
from .errors import CredentialsError


class _SharedContext(ssl.SSLContext):
    """One that threads can open connections with at the same time."""

    def set_alpn_protocols(self, alpn_protocols: Iterable[str]) -> None:
        """Ignored. urllib3 calls it for each connection, and OpenSSL then frees the list that
        another thread may be copying into its greeting, which the server refuses as malformed.
        """


def tls_context(proof: Proof, *, verify: bool, trust_system: bool = False) -> ssl.SSLContext:
    """Verify chain and host name as Go does.

    Python 3.13's default context adds VERIFY_X509_STRICT, which rejects the CAs of older clusters
    for lacking key identifiers. So this starts from a bare context.
    """
    context = _SharedContext(ssl.PROTOCOL_TLS_CLIENT)
    ssl.SSLContext.set_alpn_protocols(context, ["http/1.1"])
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # the bundle may hold an intermediate
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif proof.ca is None or trust_system:
        context.load_default_certs()
    if verify and proof.ca is not None:
        is_pem = b"-----BEGIN" in proof.ca
        try:
            context.load_verify_locations(
                cadata=proof.ca.decode("ascii", errors="ignore") if is_pem else proof.ca
            )
        except (ssl.SSLError, ValueError) as error:
            raise CredentialsError("the certificate authority holds no PEM certificate") from error
    if proof.certificate is not None:
        try:
            with _as_file(proof.certificate) as path:
                context.load_cert_chain(path, password="")  # never prompt
        except ssl.SSLError as error:
            raise CredentialsError(
                "the client certificate and key are unusable: "
                "they must be unencrypted PEM, and belong together"
            ) from error
    return context


@contextmanager
def _as_file(content: bytes) -> Iterator[str]:
    """`ssl` loads keys only from files. On Linux this one needs no disk, and no writable /tmp."""
    if sys.platform == "linux" and hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd"):
        with open(os.memfd_create("client-key"), "wb", buffering=0) as memory:
            memory.write(content)
            yield f"/proc/self/fd/{memory.fileno()}"
    else:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(content)
            yield file.name
