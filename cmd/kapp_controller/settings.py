"""kapp-controller's flags and environment variables."""

import os

from ...delivery.wire import SOCKET_VARIABLE
from ...machinery import KubeloopError
from ..election import Election
from ..flags import Flags
from ..literals import parse_namespace
from ..startup import Startup

_LOWEST_PORT, _HIGHEST_PORT = 1024, 65535


class Settings:
    """Declares the flags. Their values are there once `flags.parse` has run."""

    def __init__(self, flags: Flags) -> None:
        self.startup = Startup(flags, log_format="json")
        self.election = Election(flags)
        self.sidecarexec = flags.boolean(
            "sidecarexec", False, f"Be the sidecar, at the Unix socket in {SOCKET_VARIABLE}."
        )
        self.concurrency = flags.integer(
            "concurrency", 10, "Apps handled at once.", minimum=1, maximum=1000
        )
        self.namespace = flags.custom(
            "namespace", "", "Watch this namespace, not all.", parse=parse_namespace
        )
        self.request_timeout = flags.duration(
            "api-request-timeout", 0, "Bounds a request to Kubernetes; 0 means 30s.", minimum=0
        )
        self._declare_endpoints(flags)
        self._declare_api_server(flags)

        self.socket = os.environ.get(SOCKET_VARIABLE, "")
        self.work_folder = os.environ.get("KAPPCTRL_MEM_TMP_DIR", "")
        self.kubernetes_ca = os.environ.get("KAPPCTRL_KUBERNETES_CA_DATA", "")
        self.service_name = os.environ.get("KAPPCTRL_SYSTEM_SERVICE") or "packaging-api"

    def system_namespace(self) -> str:
        try:
            name = parse_namespace(os.environ.get("KAPPCTRL_SYSTEM_NAMESPACE", ""))
        except ValueError as error:
            raise KubeloopError(f"Reading KAPPCTRL_SYSTEM_NAMESPACE env var: {error}") from None
        if not name:
            raise KubeloopError(
                "Cannot get kapp-controller namespace. Set KAPPCTRL_SYSTEM_NAMESPACE to the one "
                "with its config and its Service."
            )
        return name

    def api_port(self) -> int:
        text = os.environ.get("KAPPCTRL_API_PORT")
        if text is None:
            raise KubeloopError(
                "Expected to find KAPPCTRL_API_PORT env var. Set it to the port of the package "
                "API, or pass --start-api-server=false."
            )
        if not (text.isascii() and text.isdecimal()):
            raise KubeloopError(f"Reading KAPPCTRL_API_PORT env var (must be int): {text!r}")
        if not _LOWEST_PORT <= int(text) <= _HIGHEST_PORT:
            raise KubeloopError(
                f"KAPPCTRL_API_PORT must be from {_LOWEST_PORT} to {_HIGHEST_PORT}, not {text}"
            )
        return int(text)

    def _declare_endpoints(self, flags: Flags) -> None:
        self.metrics_address = flags.string(
            "metrics-bind-address", ":8080", "Serve /metrics at host:port or :port; 0 for nowhere."
        )
        self.health_address = flags.string(
            "health-probe-bind-address", "", "Serve /healthz and /readyz at host:port or :port."
        )
        self.pprof = flags.boolean(
            "dangerous-enable-pprof", False, "Serve /debug, with its profiles, to anyone who asks."
        )
        self.pprof_address = flags.string(
            "pprof-bind-address", "0.0.0.0:6060", "Where --dangerous-enable-pprof serves."
        )

    def _declare_api_server(self, flags: Flags) -> None:
        self.start_api_server = flags.boolean(
            "start-api-server", True, "Serve Packages and PackageMetadatas on KAPPCTRL_API_PORT."
        )
        self.global_namespace = flags.custom(
            "packaging-global-namespace",
            "",
            "The namespace whose Packages show in every other.",
            parse=parse_namespace,
        )
        self.api_address = flags.string(
            "api-bind-address", "0.0.0.0", "The address that the package API listens on."
        )
        self.api_certificates = flags.string(
            "api-cert-dir", "", "Keep the package API's certificate here, for the next start."
        )
        self.cipher_suites = flags.string(
            "tls-cipher-suites", "", "The package API's TLS 1.2 suites, by Go's names, with commas."
        )
        flags.no_effect(
            flags.boolean(
                "enable-api-priority-and-fairness", True, "The package API has fixed limits."
            )
        )
