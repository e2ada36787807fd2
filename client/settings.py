"""Where the server is and who we are, whichever way that was configured."""

import base64
import os
from dataclasses import dataclass, field
from pathlib import Path

from .credentials import Credentials, ca_file, token_file
from .endpoint import Endpoint
from .errors import ConfigError, CredentialsError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True)
class Settings:
    endpoint: Endpoint
    credentials: Credentials
    namespace: str = "default"
    compress: bool = True
    impersonation: list[tuple[str, str]] = field(default_factory=list)  # headers; names repeat


def basic(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()


def looks_like_a_pod() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST")) and (SERVICE_ACCOUNT / "token").exists()


def load_in_cluster(directory: Path) -> Settings:
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    port = os.environ.get("KUBERNETES_SERVICE_PORT")
    if not host or not port:
        raise ConfigError(
            "not running in a cluster: KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are "
            "not both set. Outside a Pod, name a kubeconfig."
        )
    try:
        sources = [token_file(directory / "token"), ca_file(directory / "ca.crt")]
    except CredentialsError as error:
        raise ConfigError(f"{error}. Does the Pod have automountServiceAccountToken?") from error
    namespace = os.environ.get("POD_NAMESPACE", "")
    if not namespace and (directory / "namespace").is_file():
        namespace = (directory / "namespace").read_text().strip()
    url = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    return Settings(Endpoint.parse(url), Credentials(sources), namespace or "default")
