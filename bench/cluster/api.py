"""The harness's own requests to the API server. They do not go through the code under test."""

import json
import ssl
from typing import Any

import urllib3
from kubernetes import client, config

from ..errors import BenchError

JSON, PROTOBUF = "application/json", "application/vnd.kubernetes.protobuf"


class ApiFailure(BenchError):
    def __init__(self, request: str, reply: urllib3.BaseHTTPResponse) -> None:
        super().__init__(f"{request} failed with {reply.status}: {reply.data[:400]!r}")
        self.status = reply.status


class Api:
    def __init__(self, kubeconfig: str) -> None:
        settings = client.Configuration()
        config.load_kube_config(kubeconfig, client_configuration=settings)
        tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
        tls.load_cert_chain(settings.cert_file, settings.key_file)
        self._pool = urllib3.connection_from_url(
            settings.host, ssl_context=tls, retries=False, timeout=120
        )

    def read(self, path: str, *, accept: str = JSON) -> bytes:
        return self._send("GET", path, None, {"Accept": accept})

    def get(self, path: str) -> Any:
        return json.loads(self.read(path))

    def post(self, path: str, body: object) -> None:
        self._send("POST", path, body, {"Content-Type": JSON})

    def patch(self, path: str, body: object) -> None:
        self._send("PATCH", path, body, {"Content-Type": "application/merge-patch+json"})

    def _send(self, method: str, path: str, body: object, headers: dict[str, str]) -> bytes:
        payload = None if body is None else json.dumps(body)
        try:
            reply = self._pool.request(method, path, body=payload, headers=headers)
        except urllib3.exceptions.HTTPError as error:
            raise BenchError(f"The API server did not answer {method} {path}: {error}") from error
        if reply.status >= 300:
            raise ApiFailure(f"{method} {path}", reply)
        return reply.data
