"""The proxies and certificate authorities that the sidecar's programs use."""

import hashlib
import logging
import os
import ssl
from pathlib import Path

import msgspec

log = logging.getLogger("kubeloop.delivery")

_PROXIES = ("http_proxy", "https_proxy", "no_proxy")
PROXY_VARIABLES = (*_PROXIES, *(name.upper() for name in _PROXIES))
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
)


class Network(msgspec.Struct, frozen=True, kw_only=True):
    """An empty field means none. `ca_certs` is PEM, trusted besides the system's authorities."""

    ca_certs: str = ""
    http_proxy: str = ""
    https_proxy: str = ""
    no_proxy: str = ""

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(msgspec.msgpack.encode(self)).digest()

    def __repr__(self) -> str:  # a proxy's URL may hold a password
        return "<Network>"


def install(network: Network, folder: Path) -> dict[str, str]:
    """Write the trust bundle into `folder`, and return the variables that put all into effect."""
    variables = {}
    if network.ca_certs:
        bundle, draft = folder / "ca-bundle.pem", folder / "ca-bundle.new"
        draft.write_bytes(_system_bundle() + b"\n" + network.ca_certs.encode() + b"\n")
        draft.replace(bundle)  # a program may be reading it
        variables = {"SSL_CERT_FILE": str(bundle), "GIT_SSL_CAINFO": str(bundle)}
    for name in _PROXIES:
        if value := getattr(network, name):
            variables |= {name: value, name.upper(): value}
        log.info("%s %s", "Setting" if value else "Clearing", name)
    return variables


def _system_bundle() -> bytes:
    for path in (ssl.get_default_verify_paths().cafile, *_SYSTEM_BUNDLES):
        if path and os.path.isfile(path):
            return Path(path).read_bytes()
    return b""
