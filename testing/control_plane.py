"""A real etcd and kube-apiserver on loopback. The counterpart of controller-runtime's envtest.

- It starts empty, with RBAC on, and shares nothing with another control plane but binaries.
- No process and no file outlives `stop()`, or this process, however that ends.
- There is no kubelet and no scheduler, so Pods are stored and never run.

Any thread may call any method, but starts, stops and kills must not overlap.
"""

import os
import secrets
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ..machinery.keys import Key, Kind, as_key
from . import crds, servers
from .binaries import find_binaries
from .errors import ControlPlaneError
from .processes import Workspace
from .run import Run

if TYPE_CHECKING:
    from ..client import Client

_ACCOUNT = Kind("v1", "ServiceAccount")


class ControlPlane:
    """Use it in a `with` block, or call `start()` and `stop()`.

    `controller_manager` adds kube-controller-manager, which collects garbage and finishes the
    deletion of namespaces. `apiserver_flags` follow the defaults, and so override them.
    `timeout` bounds the wait for each server and for CRDs. `progress` is given a line for each
    step; without it only installs are reported, on stderr.
    """

    def __init__(
        self,
        *,
        controller_manager: bool = False,
        apiserver_flags: Sequence[str] = (),
        timeout: float = 120.0,
        progress: Callable[[str], None] | None = None,
    ) -> None:
        if isinstance(apiserver_flags, str):
            raise TypeError(f"apiserver_flags takes a list of flags: write [{apiserver_flags!r}].")
        self._wants_controller_manager = controller_manager
        self._extra_flags = list(apiserver_flags)
        self._timeout = timeout
        self._progress = progress
        self._started: Run | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Return once the servers are ready. Raises ControlPlaneError, and leaves nothing."""
        if self._started:
            raise ControlPlaneError("The control plane is already running. Call stop() first.")
        binaries = find_binaries(
            self._progress or _to_stderr, controller_manager=self._wants_controller_manager
        )
        report = self._progress or (lambda _: None)
        workspace = Workspace()
        try:
            run = Run(workspace, binaries, self._extra_flags, self._timeout)
            report(f"Starting etcd and kube-apiserver from {binaries.apiserver.parent}")
            run.start()
            if self._wants_controller_manager:
                report("Starting kube-controller-manager")
                run.start_controller_manager()
        except BaseException:
            workspace.close()
            raise
        self._started = run

    def stop(self) -> None:
        """Kill the servers and delete their data. Does nothing if they are not running."""
        run, self._started = self._started, None
        if run:
            run.workspace.close()

    @property
    def _run(self) -> Run:
        if self._started is None:
            raise ControlPlaneError(
                "The control plane is not running. Call start(), or use it in a `with` block."
            )
        return self._started

    @property
    def kubeconfig(self) -> Path:
        """An administrator's kubeconfig. The servers' logs lie in the same folder."""
        return self._run.kubeconfig

    @property
    def url(self) -> str:
        """The API server's URL, on loopback."""
        return self._run.api.url

    @property
    def port(self) -> int:
        """The API server's port, which a restart keeps."""
        return self._run.api.port

    @property
    def ca_file(self) -> Path:
        """The CA that signed the API server's certificate, as PEM."""
        return self._run.folder / "ca.crt"

    @property
    def kubectl(self) -> Path | None:
        """The kubectl that came with the servers, else the one on PATH, else None."""
        found = self._run.binaries.kubectl or shutil.which("kubectl")
        return Path(found) if found else None

    @property
    def pids(self) -> dict[str, int]:
        """The process id of each server that is running, by its program's name."""
        return {name: s.process.pid for name, s in self._run.servers.copy().items() if s.running}

    def client(self, **options: Any) -> "Client":
        """A new administrator's client, for the caller to close. Takes `Client.connect` options."""
        from ..client import Client  # late, so that starting the servers does not pay for it

        return Client.connect(self.kubeconfig, **options)

    def environment(self) -> dict[str, str]:
        """This process's environment, changed to name this cluster and no other."""
        kept = {k: v for k, v in os.environ.items() if not k.startswith("KUBERNETES_")}
        return {**kept, "KUBECONFIG": str(self.kubeconfig)}

    def kubeconfig_for(
        self,
        *,
        user: str | None = None,
        groups: Iterable[str] = (),
        token: str | None = None,
        service_account: Key | str | None = None,
        server: str | None = None,
    ) -> Path:
        """Write a kubeconfig for `user` in `groups`, for a bearer `token`, or else for the admin.

        A `service_account`, as `namespace/name`, gets a token, and its namespace as the context's.
        `server` replaces the URL, for example with a `FaultProxy`'s.
        """
        if isinstance(groups, str):
            raise TypeError(f"groups takes a list of names: write [{groups!r}].")
        groups = tuple(groups)
        if token is not None and user is not None:
            raise ValueError("A token already says who its user is. Pass user or token, not both.")
        if groups and user is None:
            raise ValueError("groups go into a user's certificate, so pass user as well.")
        run, namespace = self._run, None
        if service_account is not None:
            if token is not None or user is not None:
                raise ValueError("A service_account is a user with a token. Pass it alone.")
            account = as_key(service_account)
            request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest"}
            with self.client() as admin:
                answer = admin.create_subresource(_ACCOUNT, account, "token", request)
            token, namespace = answer["status"]["token"], account.namespace
        if token is not None:
            credentials = {"token": token}
        elif user is not None:
            credentials = run.credentials(user, groups)
        else:
            credentials = run.credentials()
        name = f"kubeconfig-{secrets.token_hex(4)}"
        return run.write_kubeconfig(name, credentials, server, namespace)

    def install_crds(self, *manifests: crds.Manifest) -> None:
        """Apply CRDs, and return once they are established and in discovery.

        Each manifest is a mapping, a YAML or JSON file, or a folder of those. Objects of other
        kinds in a file are ignored.
        """
        crds.install(self._run.api, manifests, self._timeout)

    def apply(self, *manifests: crds.Manifest) -> None:
        """As `install_crds`, and then apply all other objects in order. An unknown field fails."""
        objects = [obj for manifest in manifests for obj in crds.read(manifest)]
        crds.install(self._run.api, [obj for obj in objects if crds.is_crd(obj)], self._timeout)
        with self.client() as admin:
            for obj in objects:
                if not crds.is_crd(obj):
                    admin.apply(obj, field_validation="Strict")

    def compact(self) -> None:
        """Drop etcd's history: continue tokens and exact resource versions issued so far expire.

        Watches are served from the API server's own cache. To expire their resource versions
        as well, follow this with `restart_apiserver()`.
        """
        status, reply = servers.compact_etcd(self._run.etcd)
        if status != 200:
            raise ControlPlaneError(f"Cannot compact etcd: {reply}")

    def check(self) -> None:
        """Raise ControlPlaneError, quoting its log, if a server has exited or was killed."""
        for server in self._run.servers.copy().values():
            if not server.running:
                raise server.failure(server.ending)

    def kill_apiserver(self) -> None:
        """End the API server with SIGKILL. etcd keeps the data."""
        self._run.servers["kube-apiserver"].kill()

    def start_apiserver(self) -> None:
        """Start the API server on its old port, unless it is running, and wait until it's ready."""
        if not self._run.servers["kube-apiserver"].running:
            self._run.start_apiserver()

    def restart_apiserver(self) -> None:
        """Kill the API server, and start it again on the same port and data."""
        self.kill_apiserver()
        self.start_apiserver()


def _to_stderr(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
