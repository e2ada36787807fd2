"""What a control plane is between one start and its stop: certificates, files and processes."""

import base64
import ssl
from collections.abc import Callable, Iterable
from pathlib import Path

import yaml

from . import servers
from .binaries import Binaries
from .certificates import Authority, signing_key
from .errors import ControlPlaneError
from .processes import Child, Workspace, free_port
from .servers import Endpoint

_PORT_ATTEMPTS = 5
_ADMIN, _ADMIN_GROUPS = "kubeloop-admin", ("system:masters",)


class Run:
    etcd: Endpoint
    api: Endpoint
    kubeconfig: Path

    def __init__(
        self, workspace: Workspace, binaries: Binaries, extra_flags: list[str], timeout: float
    ) -> None:
        self.workspace = workspace
        self.folder = workspace.folder
        self.binaries = binaries
        self.servers: dict[str, Child] = {}
        self._extra_flags = extra_flags
        self._timeout = timeout
        self._authority = Authority()
        self._version = ""

    def start(self) -> None:
        version = self.workspace.spawn(self.binaries.apiserver, ["--version"])
        tls = self._write_certificates()

        def start_etcd() -> None:
            self.etcd = Endpoint(free_port())
            flags = servers.etcd_flags(self.folder, self.etcd, Endpoint(free_port()))
            self._launch(
                self.binaries.etcd, flags, lambda: servers.etcd_is_ready(self.folder, self.etcd)
            )

        def start_apiserver() -> None:
            self.api = Endpoint(free_port(), tls)
            self.start_apiserver()

        self._retry_on_lost_port("etcd", start_etcd)
        servers.wait_until_ready(version, lambda: not version.running, self._timeout)
        self._version = version.log()
        self._retry_on_lost_port("kube-apiserver", start_apiserver)
        self.kubeconfig = self.write_kubeconfig("kubeconfig", self.credentials(), None)

    def start_apiserver(self) -> None:
        flags = servers.apiserver_flags(self.folder, self.api.port, self.etcd, self._version)
        self._launch(
            self.binaries.apiserver,
            [*flags, *self._extra_flags],
            lambda: servers.apiserver_is_ready(self.api),
        )

    def start_controller_manager(self) -> None:
        assert self.binaries.controller_manager is not None
        self._launch(
            self.binaries.controller_manager,
            servers.controller_manager_flags(self.folder, self.kubeconfig),
            lambda: servers.controller_manager_is_ready(self.api),
        )

    def credentials(
        self, user: str = _ADMIN, groups: Iterable[str] = _ADMIN_GROUPS
    ) -> dict[str, str]:
        pair = self._authority.client(user, groups)
        return {
            "client-certificate-data": _base64(pair.certificate),
            "client-key-data": _base64(pair.key),
        }

    def write_kubeconfig(
        self,
        name: str,
        credentials: dict[str, str],
        server: str | None,
        namespace: str | None = None,
    ) -> Path:
        cluster = {
            "server": server or self.api.url,
            "certificate-authority-data": _base64(self._authority.certificate),
        }
        context = {"cluster": "kubeloop", "user": "kubeloop"}
        if namespace:
            context["namespace"] = namespace
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "kubeloop",
            "contexts": [{"name": "kubeloop", "context": context}],
            "clusters": [{"name": "kubeloop", "cluster": cluster}],
            "users": [{"name": "kubeloop", "user": credentials}],
        }
        return self._write(name, yaml.safe_dump(config, sort_keys=False).encode())

    def _write_certificates(self) -> ssl.SSLContext:
        server, admin = self._authority.server(), self._authority.client(_ADMIN, _ADMIN_GROUPS)
        self._write("server.crt", server.certificate)
        self._write("server.key", server.key)
        self._write("tokens.key", signing_key())
        # An authority of its own, so that no user's certificate can pass for the proxy's.
        proxy_authority = Authority("kubeloop-test-front-proxy-ca")
        proxy = proxy_authority.client(servers.FRONT_PROXY_USER, ())
        self._write("front-proxy-ca.crt", proxy_authority.certificate)
        self._write("front-proxy.crt", proxy.certificate)
        self._write("front-proxy.key", proxy.key)
        tls = ssl.create_default_context(cafile=self._write("ca.crt", self._authority.certificate))
        tls.load_cert_chain(self._write("admin.pem", admin.certificate + admin.key))
        return tls

    def _write(self, name: str, content: bytes) -> Path:
        path = self.folder / name
        path.touch(mode=0o600)
        path.write_bytes(content)
        return path

    def _launch(self, program: Path, flags: list[str], ready: Callable[[], bool]) -> None:
        server = self.workspace.spawn(program, flags, environment=servers.server_environment())
        self.servers[server.name] = server
        try:
            servers.wait_until_ready(server, ready, self._timeout)
        except BaseException:
            server.kill()  # so that "running" always means "was ready"
            raise

    def _retry_on_lost_port(self, name: str, start: Callable[[], None]) -> None:
        # A server cannot be handed a bound socket, so another process may get to the port first.
        for _ in range(_PORT_ATTEMPTS - 1):
            try:
                return start()
            except ControlPlaneError:
                if name not in self.servers or not servers.lost_its_port(self.servers[name]):
                    raise
        return start()


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
