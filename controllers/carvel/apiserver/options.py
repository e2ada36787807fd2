"""The settings of the package API server, checked when they are made."""

from dataclasses import dataclass
from pathlib import Path

from .ciphers import openssl_names

_POSITIVE = (
    "max_reads",
    "max_writes",
    "max_watches",
    "max_waiting_connections",
    "max_body_bytes",
    "ca_bundle_period",
)


@dataclass(frozen=True, kw_only=True)
class ApiServerOptions:
    port: int
    system_namespace: str
    """The namespace of the Service. With `service_name`, it gives the certificate its name."""
    service_name: str = "packaging-api"
    bind_address: str = "0.0.0.0"
    global_namespace: str = ""
    """Whose objects show in every other namespace. Empty for none."""
    cipher_suites: tuple[str, ...] = ()
    """From `parse_cipher_suites`. Empty for Python's defaults."""
    certificate_folder: Path | None = None
    """Where the certificate is kept between runs. Without one, each run makes its own."""
    max_reads: int = 400
    max_writes: int = 200
    max_watches: int = 1000
    max_waiting_connections: int = 512
    """Connections with no request being served. One more closes the one that waited longest."""
    max_body_bytes: int = 3 * 1024 * 1024
    review_ttl: float = 10.0
    """How long the answer to a TokenReview or SubjectAccessReview is remembered."""
    ca_bundle_period: float = 10.0
    """The pause between checks that the APIService still trusts this server."""

    def __post_init__(self) -> None:
        if not 0 < self.port < 65536:
            raise ValueError(f"the API server's port must be from 1 to 65535, not {self.port}")
        if not self.system_namespace or not self.service_name:
            raise ValueError("the certificate needs both a system_namespace and a service_name")
        for name in _POSITIVE:
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} must be above 0, not {getattr(self, name)}")
        openssl_names(self.cipher_suites)

    @property
    def host_name(self) -> str:
        """The name that kube-apiserver expects in the certificate."""
        return f"{self.service_name}.{self.system_namespace}.svc"
