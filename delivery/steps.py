"""The command line of each template step that writes manifests to its standard output."""

from . import specs
from .programs import Command
from .results import DeliveryError, during
from .specs import not_a_flag
from .values import STDIN, Inputs

_DIRECTORY = "Templating dir"
_CHART = "Templating helm chart"
# Otherwise helm may find its way to the cluster that the sidecar runs in.
_NO_CLUSTER = {"KUBERNETES_SERVICE_HOST": "not-real", "KUBERNETES_SERVICE_PORT": "not-real"}


def command_for(step: specs.TemplateStep, inputs: Inputs) -> tuple[str, Command]:
    """The prefix of the step's errors, and its command."""
    if step.ytt:
        return _DIRECTORY, _ytt(step.ytt, inputs)
    if step.kbld:
        return _DIRECTORY, _kbld(step.kbld, inputs)
    if step.helm_template:
        return _CHART, _helm(step.helm_template, inputs)
    if step.cue:
        return _DIRECTORY, _cue(step.cue, inputs)
    raise DeliveryError("Unsupported way to template")


def _ytt(step: specs.Ytt, inputs: Inputs) -> Command:
    args = ["--ignore-unknown-comments"] if step.ignore_unknown_comments else []
    args += [f"--file={file}" for file in inputs.files(step.paths, separator="=")]
    if step.inline:
        with during("Preparing inline files"):
            args.append(f"--file={inputs.write_inline(step.inline)}")
    args += [f"--file-mark={not_a_flag(mark, 'ytt.fileMarks')}" for mark in step.file_marks]
    values = inputs.values(step.values_from, separator="=")
    args += [f"--data-values-file={file}" for file in values]
    return _command("ytt", args, inputs)


def _kbld(step: specs.Kbld, inputs: Inputs) -> Command:
    args = [f"--file={file}" for file in inputs.files(step.paths, separator=",")]
    return _command("kbld", [*args, "--build=false"], inputs)


def _helm(step: specs.Helm, inputs: Inputs) -> Command:
    name = not_a_flag(step.name or inputs.owner.name, "helmTemplate.name")
    namespace = not_a_flag(step.namespace or inputs.owner.namespace, "helmTemplate.namespace")
    chart = inputs.locate(f"./{STDIN}" if step.path == STDIN else step.path)
    args = ["template", name, chart, f"--namespace={namespace}", "--include-crds"]
    with during(_CHART):
        if step.kubernetes_version:
            version = inputs.facts.kubernetes_version(step.kubernetes_version)
            args.append(f"--kube-version={not_a_flag(version, 'kubernetesVersion')}")
        if step.kubernetes_apis:
            args.append(f"--api-versions={','.join(inputs.facts.apis(step.kubernetes_apis))}")
    args += [f"--values={file}" for file in inputs.values(step.values_from, separator=",")]
    return _command("helm", args, inputs, _NO_CLUSTER)


def _cue(step: specs.Cue, inputs: Inputs) -> Command:
    if inputs.stream is not None:
        raise DeliveryError("Templating stream is not supported")
    args = ["export", "--out", "yaml"]
    for path in step.paths or ["."]:
        inputs.locate(path)
        # Left relative, since cue takes no absolute path for a package.
        args.append(f".{path}" if path.startswith("/") else not_a_flag(path, "cue.paths"))
    if step.input_expression:
        args.append(f"--path={not_a_flag(step.input_expression, 'cue.inputExpression')}")
    args += inputs.values(step.values_from)
    if step.output_expression:
        args.append(f"--expression={not_a_flag(step.output_expression, 'cue.outputExpression')}")
    return _command("cue", args, inputs)


def _command(
    program: str, args: list[str], inputs: Inputs, env: dict[str, str] | None = None
) -> Command:
    return Command(program, args, inputs.stream or b"", env or {}, str(inputs.directory))
