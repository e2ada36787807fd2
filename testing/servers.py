"""How each server of a control plane is run, and how to tell that it is ready."""

import base64
import http.client
import json
import os
import re
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .installers import architecture
from .processes import LOOPBACK, Child

_REQUEST_TIMEOUT = 30.0
_PROBE_TIMEOUT = 2.0
_PROBE_EVERY = 0.05

FRONT_PROXY_USER = "front-proxy-client"


@dataclass(frozen=True)
class Endpoint:
    """JSON requests to a server on loopback. It keeps no connection, so restarts do no harm."""

    port: int
    tls: ssl.SSLContext | None = None

    @property
    def url(self) -> str:
        return f"{'https' if self.tls else 'http'}://{LOOPBACK}:{self.port}"

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        content_type: str = "application/json",
        accept: str = "application/json",
        timeout: float = _REQUEST_TIMEOUT,
    ) -> tuple[int, Any]:
        """The status and the parsed reply. Status 0 means no reply; other text is a `message`."""
        connection = (
            http.client.HTTPSConnection(LOOPBACK, self.port, timeout=timeout, context=self.tls)
            if self.tls
            else http.client.HTTPConnection(LOOPBACK, self.port, timeout=timeout)
        )
        payload = None if body is None else json.dumps(body, default=str)
        try:
            headers = {"Content-Type": content_type, "Accept": accept}
            connection.request(method, path, payload, headers)
            response = connection.getresponse()
            data = response.read()
        except (OSError, http.client.HTTPException) as error:
            return 0, {"message": f"no reply from {self.url}: {error}"}
        finally:
            connection.close()
        try:
            return response.status, json.loads(data)
        except ValueError:
            return response.status, {"message": data.decode(errors="replace")}

    def serves(self, *paths: str) -> bool:
        return all(self.request("GET", path, timeout=_PROBE_TIMEOUT)[0] == 200 for path in paths)


def wait_until_ready(server: Child, ready: Callable[[], bool], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while not ready():
        if not server.running and not ready():  # its end may be the very thing awaited
            raise server.failure(f"{server.ending} at start")
        if time.monotonic() > deadline:
            raise server.failure(f"was not ready after {timeout:g}s")
        time.sleep(_PROBE_EVERY)


def lost_its_port(server: Child) -> bool:
    return not server.running and "address already in use" in server.log()


def server_environment() -> dict[str, str]:
    """Ours, less whatever could reconfigure a server or point it at another cluster."""
    foreign = re.compile(r"ETCD_.*|KUBE.*|.*_PROXY", re.IGNORECASE)
    environment = {name: value for name, value in os.environ.items() if not foreign.fullmatch(name)}
    if architecture() != "amd64":
        environment["ETCD_UNSUPPORTED_ARCH"] = architecture()  # etcd 3.4 insists
    return environment


def etcd_flags(folder: Path, etcd: Endpoint, peer: Endpoint) -> list[str]:
    return [
        f"--name={folder.name}",
        f"--data-dir={folder / 'etcd'}",
        f"--listen-client-urls={etcd.url}",
        f"--advertise-client-urls={etcd.url}",
        f"--listen-peer-urls={peer.url}",
        f"--initial-advertise-peer-urls={peer.url}",
        f"--initial-cluster={folder.name}={peer.url}",
        "--unsafe-no-fsync",
        # A lone member still waits out an election at start.
        "--heartbeat-interval=20",
        "--election-timeout=100",
    ]


def etcd_is_ready(folder: Path, etcd: Endpoint) -> bool:
    # By name: after a lost race for the port, it is another run's etcd that answers.
    status, reply = etcd.request("POST", "/v3/cluster/member/list", {}, timeout=_PROBE_TIMEOUT)
    return status == 200 and folder.name in json.dumps(reply)


def compact_etcd(etcd: Endpoint) -> tuple[int, Any]:
    # Compaction spares the revision that it is given. A write of our own makes that a
    # revision which no client has seen.
    key = base64.b64encode(b"/kubeloop/compacted").decode()
    status, reply = etcd.request("POST", "/v3/kv/put", {"key": key})
    if status != 200:
        return status, reply
    return etcd.request("POST", "/v3/kv/compaction", {"revision": reply["header"]["revision"]})


def apiserver_flags(folder: Path, port: int, etcd: Endpoint, version: str) -> list[str]:
    flags = [
        f"--etcd-servers={etcd.url}",
        f"--bind-address={LOOPBACK}",
        f"--secure-port={port}",
        f"--advertise-address={LOOPBACK}",
        "--endpoint-reconciler-type=none",  # an Endpoints object may not hold a loopback address
        f"--cert-dir={folder}",
        f"--tls-cert-file={folder / 'server.crt'}",
        f"--tls-private-key-file={folder / 'server.key'}",
        f"--client-ca-file={folder / 'ca.crt'}",
        # What the aggregator presents to an extension API server, and how it names the caller.
        f"--proxy-client-cert-file={folder / 'front-proxy.crt'}",
        f"--proxy-client-key-file={folder / 'front-proxy.key'}",
        f"--requestheader-client-ca-file={folder / 'front-proxy-ca.crt'}",
        f"--requestheader-allowed-names={FRONT_PROXY_USER}",
        "--requestheader-username-headers=X-Remote-User",
        "--requestheader-group-headers=X-Remote-Group",
        "--requestheader-extra-headers-prefix=X-Remote-Extra-",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--service-account-key-file={folder / 'tokens.key'}",
        f"--service-account-signing-key-file={folder / 'tokens.key'}",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--allow-privileged",
        # It refuses Pods until a controller has given their namespace a service account.
        "--disable-admission-plugins=ServiceAccount",
    ]
    minor = re.search(r"v1\.(\d+)", version)
    if minor and int(minor[1]) >= 34:
        # These snapshots go on serving continue tokens after etcd has been compacted.
        flags.append("--feature-gates=ListFromCacheSnapshot=false")
        # With this on, and etcd older than 3.4.31, a watch that names no version is refused.
        flags.append("--feature-gates=WatchList=false")
    return flags


def apiserver_is_ready(api: Endpoint) -> bool:
    # The system namespaces are created in the background, and /readyz does not wait for them.
    namespaces = (f"/api/v1/namespaces/{name}" for name in ("default", "kube-system"))
    return api.serves("/readyz", *namespaces)


def controller_manager_flags(folder: Path, kubeconfig: Path) -> list[str]:
    return [
        f"--kubeconfig={kubeconfig}",
        "--secure-port=0",
        "--leader-elect=false",  # or it would exit when the API server restarts
        f"--root-ca-file={folder / 'ca.crt'}",
        f"--service-account-private-key-file={folder / 'tokens.key'}",
        f"--flex-volume-plugin-dir={folder / 'volume-plugins'}",  # the default is under /usr
        "--kube-api-qps=500",
        "--kube-api-burst=1000",
    ]


def controller_manager_is_ready(api: Endpoint) -> bool:
    return api.serves("/api/v1/namespaces/default/serviceaccounts/default")
