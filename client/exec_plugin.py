"""Runs a kubeconfig's credential plugin. Mirrors client-go's plugin/pkg/client/auth/exec."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

import msgspec

from ..machinery.codec import encode
from ..machinery.errors import Stopped
from ..machinery.stop import Stop
from .credentials import Loaded, Proof, bearer, expiring
from .errors import ConfigError, CredentialsError

_V1, _V1BETA1 = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
# Cloud plugins take seconds to start. One killed at a short request's deadline would never finish.
_LEAST_TIME = 10.0
_TIME_FOR_A_PERSON = 300.0


class _Variable(msgspec.Struct):
    name: str
    value: str = ""


class ExecConfig(msgspec.Struct, rename="camel"):
    command: str
    api_version: str = ""
    args: list[str] = []
    env: list[_Variable] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["", "Never", "IfAvailable", "Always"] = ""


class _Status(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    status: _Status


class ExecPlugin:
    """A `Loader` that asks a program."""

    def __init__(self, config: ExecConfig, cluster: Mapping[str, Any]) -> None:
        if config.api_version not in (_V1, _V1BETA1):
            raise ConfigError(
                f"exec has apiVersion {config.api_version!r}: it must be {_V1} or {_V1BETA1}"
            )
        if config.api_version == _V1 and not config.interactive_mode:
            raise ConfigError("exec needs interactiveMode: set it to Never, IfAvailable or Always")
        self._config, self._cluster = config, cluster
        self._name = f"the credential plugin {config.command}"

    def __call__(self, stop: Stop, timeout: float) -> Loaded:
        output = self._run(stop, timeout)
        try:
            credential = msgspec.json.decode(output, type=_ExecCredential)
        except ValueError as error:
            raise CredentialsError(f"{self._name} printed no ExecCredential: {error}") from None
        if credential.api_version != self._config.api_version:
            raise CredentialsError(
                f"{self._name} answered in {credential.api_version}, "
                f"but the kubeconfig says {self._config.api_version}: make them agree"
            )
        status = credential.status
        certificate, key = status.client_certificate_data, status.client_key_data
        if bool(certificate) != bool(key) or not (status.token or certificate):
            raise CredentialsError(
                f"{self._name} must return a token, or both a client certificate and its key"
            )
        proof = Proof(
            bearer(status.token, self._name) if status.token else None,
            f"{certificate}\n{key}".encode() if certificate else None,
        )
        if status.expiration_timestamp is None:
            return Loaded(proof)
        return expiring(proof, status.expiration_timestamp.timestamp())

    def _run(self, stop: Stop, timeout: float) -> bytes:
        interactive = self._is_interactive()
        timeout = max(timeout, _TIME_FOR_A_PERSON if interactive else _LEAST_TIME)
        try:
            process = subprocess.Popen(
                [self._config.command, *self._config.args],
                env=self._environment(interactive),
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=None if interactive else subprocess.PIPE,
                start_new_session=not interactive,  # so that its children can be ended with it
            )
        except OSError as error:
            hint = " ".join(self._config.install_hint.split()) or "Install it, or fix its path."
            raise CredentialsError(f"cannot run {self._name}: {error.strerror}. {hint}") from error

        def kill() -> None:
            with contextlib.suppress(OSError):
                process.kill() if interactive else os.killpg(process.pid, signal.SIGKILL)

        with process, stop.on_set(kill):
            try:
                output, complaint = process.communicate(timeout=timeout)
            except subprocess.TimeoutExpired:
                kill()
                raise CredentialsError(f"{self._name} gave no answer in {timeout:.0f}s") from None
        if stop.is_set():
            raise Stopped(f"stopped while running {self._name}")
        if process.returncode != 0:
            said = " ".join((complaint or b"").decode(errors="replace").split())[-500:]
            raise CredentialsError(f"{self._name} exited with status {process.returncode}: {said}")
        return output

    def _is_interactive(self) -> bool:
        terminal = sys.stdin is not None and not sys.stdin.closed and sys.stdin.isatty()
        if self._config.interactive_mode == "Always" and not terminal:
            raise CredentialsError(
                f"{self._name} has interactiveMode Always, but standard input is not a terminal"
            )
        return terminal and self._config.interactive_mode != "Never"

    def _environment(self, interactive: bool) -> dict[str, str]:
        spec: dict[str, Any] = {"interactive": interactive}
        if self._config.provide_cluster_info:
            spec["cluster"] = self._cluster
        info = {"apiVersion": self._config.api_version, "kind": "ExecCredential", "spec": spec}
        return {
            **os.environ,
            **{variable.name: variable.value for variable in self._config.env},
            "KUBERNETES_EXEC_INFO": encode(info).decode(),
        }
