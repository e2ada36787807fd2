"""The deploy, inspect and delete stages: kapp, run beside the controller and not in the sidecar.

kapp gets the App's credentials and none of the controller's. Setting the Stop kills it, and the
call returns only once it is gone.
"""

import dataclasses
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ..machinery import Key, Object, Stop
from . import kapp_options, programs, specs
from .access import ClusterAccess
from .network import PROXY_VARIABLES
from .programs import Command, Outcome
from .records import (
    CLUSTER_SCOPE,
    AssociatedResources,
    namespaces_in_status,
    read_resources,
    restore_namespaces,
)
from .redaction import Redactor
from .results import DeliveryError, Result, during, status_text
from .specs import not_a_flag
from .template import TemplateResult
from .workdirs import WorkDirs

OnOutput: TypeAlias = Callable[[str], object]
"""Gets all of kapp's output so far, on the caller's thread, at most every two seconds."""

_DEFAULT_OPTIONS = ("--app-changes-max-to-keep=5", "--apply-timeout=5m")
_NO_POD_METRICS = '--filter={"not":{"resource":{"kinds":["PodMetrics"]}}}'


@dataclass(frozen=True, kw_only=True)
class DeployResult(Result):
    """`resources` may be set on failure too. While it is None, keep the earlier value."""

    resources: AssociatedResources | None = None


class Kapp:
    def __init__(self, access: ClusterAccess, dirs: WorkDirs) -> None:
        self._access, self._dirs = access, dirs

    def deploy(
        self,
        app: Object,
        rendered: TemplateResult,
        stop: Stop,
        *,
        config_options: Sequence[str] = (),
        on_output: OnOutput | None = None,
    ) -> DeployResult:
        """Apply the manifests and prune what has left them.

        `config_options` is the config's `kappDeployRawOptions`. They follow the two built-in
        defaults, which this adds, and precede the App's own.
        """
        if not rendered.ok:
            raise ValueError("a failed template has no manifests, so all would be pruned")
        try:
            spec = _spec(app)
            args = ["deploy", f"--prev-app={app.name}-ctrl", "--file=-"]
            if spec.into_ns:
                args.append(f"--into-ns={not_a_flag(spec.into_ns, 'kapp.intoNs')}")
            args += [f"--map-ns={not_a_flag(pair, 'kapp.mapNs')}" for pair in spec.map_ns]
            options = (*_DEFAULT_OPTIONS, *config_options, *spec.raw_options)
            args += kapp_options.checked(options, kapp_options.DEPLOY)
            args += _discreet(app, "--diff-changes")
            tidy = _tidier(rendered)
            with self._dirs.reserve() as record:
                args.append(f"--app-metadata-file-output={record}")
                outcome = self._run(app, args, stop, _live(on_output, tidy), rendered.output)
                result = DeployResult.of(outcome, "Deploying", tidy=tidy)
                return dataclasses.replace(result, resources=read_resources(record))
        except (DeliveryError, OSError) as error:
            return DeployResult.failure(error)

    def delete(self, app: Object, stop: Stop, *, on_output: OnOutput | None = None) -> Result:
        """Delete all that the App deployed, and its record. With no record it succeeds."""
        try:
            options = (_spec(app).delete or specs.RawOptions()).raw_options
            args = ["delete", f"--prev-app={app.name}-ctrl"]
            args += kapp_options.checked(options, kapp_options.DELETE)
            args += _discreet(app, "--diff-changes")
            if not stop.is_set():
                self._repair_record(app, stop)
            outcome = self._run(app, args, stop, _live(on_output, _trim))
        except DeliveryError as error:
            return Result.failure(error)
        return Result.of(outcome, "Deleting", tidy=_trim)

    def inspect(self, app: Object, stop: Stop) -> Result | None:
        """List what the App has deployed, or return None if its spec does not ask for that."""
        try:
            wanted = _spec(app).inspect
            if wanted is None:
                return None
            args = ["inspect", _NO_POD_METRICS, "--tty"]
            args += kapp_options.checked(wanted.raw_options, kapp_options.INSPECT)
            args += _discreet(app, "--raw", "--status")
            outcome = self._run(app, args, stop)
        except DeliveryError as error:
            return Result.failure(error)
        return Result.of(outcome, "Inspecting", tidy=_trim)

    def _repair_record(self, app: Object, stop: Stop) -> None:
        used = namespaces_in_status(app)
        with during("Preparing kapp"):
            target = self._access.target(app)
            if set(used) - {target.default_namespace, CLUSTER_SCOPE}:  # kapp finds those anyway
                with target.connect() as client:
                    record = Key(target.record_namespace, f"{app.name}.app")
                    restore_namespaces(client.bound(stop), record, used)

    def _run(
        self,
        app: Object,
        args: list[str],
        stop: Stop,
        on_output: Callable[[bytes], object] | None = None,
        stdin: bytes = b"",
    ) -> Outcome:
        with during("Preparing kapp"):
            target = self._access.target(app)
            args = [
                *args,
                f"--app={app.name}.app",
                f"--app-namespace={not_a_flag(target.record_namespace, 'cluster.namespace')}",
                f"--namespace={not_a_flag(target.default_namespace, 'defaultNamespace')}",
                f"--kubeconfig={os.devnull}",
                "--yes",
            ]
        env = {"KAPP_KUBECONFIG_YAML": target.kubeconfig.decode()}
        # kapp has timeouts of its own, which an App may raise.
        command = Command("kapp", args, stdin, env, timeout=math.inf)
        environment = programs.scrubbed_environment(*PROXY_VARIABLES)
        return programs.run(command, environment, stop, on_output=on_output)


def _spec(app: Object) -> specs.KappDeploy:
    given = (app.get("spec") or {}).get("deploy") or []
    entries = specs.parse(given, list[specs.DeployEntry], "deploy")
    if len(entries) != 1:
        raise DeliveryError("Expected exactly one deploy option")
    if entries[0].kapp is None:
        raise DeliveryError("Unsupported way to deploy")
    return entries[0].kapp


def _live(
    on_output: OnOutput | None, tidy: Callable[[str], str]
) -> Callable[[bytes], object] | None:
    if on_output is None:
        return None
    # Whole lines only, as half of a secret would not be recognised.
    return lambda output: on_output(status_text(output.rpartition(b"\n")[0], tidy))


def _discreet(app: Object, *flags: str) -> list[str]:
    """Turn off `flags`, which print live objects, if the App decrypts anything.

    Those objects hold the values of earlier runs, which are no longer there to be recognised.
    """
    steps = (app.get("spec") or {}).get("template") or ()
    return [f"{flag}=false" for flag in flags] if any("sops" in step for step in steps) else []


def _tidier(rendered: TemplateResult) -> Callable[[str], str]:
    redact = Redactor(rendered.decrypted)
    return lambda text: _trim(redact(text))


def _trim(text: str) -> str:
    """Drop the space before each line break, which would keep YAML from showing it as a block."""
    return "\n".join(filter(None, map(str.rstrip, text.strip().split("\n"))))
