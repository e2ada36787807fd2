"""`kubeloop policy`: Kyverno's generate and mutate rules, tried on files with no cluster."""

import io
import sys

from ....machinery import KubeloopError
from ....policy import PolicyError
from ...flags import Flags
from . import apply, suites

COMMANDS = {"apply": apply.main, "test": suites.main}


def main(argv: list[str]) -> int:
    flags = Flags(
        "kubeloop policy",
        "Commands:\n"
        "  apply  Show what policies would generate and patch for some objects.\n"
        "  test   Run the kyverno-test.yaml files under some folders.",
        arguments="COMMAND [arguments]",
    )
    command, *rest = flags.parse(argv) or flags.fail("no command given")
    if command not in COMMANDS:
        flags.fail(f'unknown command "{command}": choose one of {", ".join(COMMANDS)}')
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # as YAML must be
    try:
        return COMMANDS[command](rest)
    except PolicyError as error:
        raise KubeloopError(str(error)) from error
