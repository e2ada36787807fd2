"""The template stage: runs an App's steps in order, in the sidecar.

What the steps produce is kept apart from what is reported, and secrets are taken out of the latter.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..machinery import KubeloopError, Object, Stop
from . import sops, specs, steps
from .downward import Cluster, Facts
from .programs import Outcome, Runner
from .redaction import Redactor
from .references import SECRET, Reader, read_files, references
from .results import DeliveryError, Result
from .values import Inputs
from .workdirs import WorkDirs


@dataclass(frozen=True, kw_only=True)
class TemplateResult(Result):
    """`stdout` is always empty. The manifests are in `output`, which must not be shown."""

    output: bytes = field(default=b"", repr=False)
    decrypted: tuple[bytes, ...] = field(default=(), repr=False)  # to keep out of kapp's output


class Templater:
    """`cluster`, usually a ClusterAccess, and `controller_version` serve the downward API."""

    def __init__(
        self,
        runner: Runner,
        read: Reader,
        dirs: WorkDirs,
        cluster: Cluster,
        *,
        controller_version: str,
    ) -> None:
        self._runner, self._read, self._dirs = runner, read, dirs
        self._cluster, self._controller_version = cluster, controller_version

    def template(
        self,
        owner: Object,
        template: Sequence[Mapping[str, Any]] | None,
        directory: Path,
        stop: Stop,
        *,
        stream: bytes | None = None,
    ) -> TemplateResult:
        """Run `template`, which is shaped like an App's `spec.template`, on `directory`.

        A `stream` stands for the output of an earlier step.
        """
        try:
            parsed = specs.parse(template or [], list[specs.TemplateStep], "template")
            if not parsed:
                raise DeliveryError("Expected at least one template option")
            with self._dirs.reserve() as scratch:
                facts = Facts(owner, self._cluster, self._controller_version)
                inputs = Inputs(owner, directory, scratch, functools.cache(self._read), facts)
                inputs.stream = stream
                return self._run(parsed, inputs, stop)
        except (DeliveryError, OSError) as error:
            return TemplateResult.failure(error)

    def _run(self, parsed: list[specs.TemplateStep], inputs: Inputs, stop: Stop) -> TemplateResult:
        decrypted: list[bytes] = []
        for step in parsed:
            if step.sops and not (step.ytt or step.kbld or step.helm_template):
                prefix = sops.PREFIX
                outcome = sops.decrypt(step.sops, inputs, self._runner, stop, decrypted)
            else:
                prefix, command = steps.command_for(step, inputs)
                outcome = self._runner.run(command, stop)
                inputs.stream = outcome.stdout
            if outcome.exit_code:
                break
        report = Outcome(b"", outcome.stderr, outcome.exit_code, outcome.error)
        # Parsers quote the line that they stumble over.
        secrets = [*decrypted, *_secret_files(inputs)] if outcome.stderr else []
        result = TemplateResult.of(report, prefix, tidy=Redactor(secrets))
        if not result.ok:
            return result
        return dataclasses.replace(result, output=inputs.stream or b"", decrypted=tuple(decrypted))


def _secret_files(inputs: Inputs) -> list[bytes]:
    files: list[bytes] = []
    for reference in references(inputs.owner.get("spec") or {}):
        if reference.kind == SECRET:
            with contextlib.suppress(KubeloopError):
                files += read_files(inputs.read, inputs.owner.namespace, reference).values()
    return files
