"""`kubeloop`, the developer's tool.

A subcommand is a line in COMMANDS and a module of the same name, imported only when it is run.
The module has `main(argv: list[str]) -> int | None`, and may raise KubeloopError.
"""

import importlib
import itertools
from collections.abc import Sequence

from .. import program
from ..flags import Flags

COMMANDS = {
    "cluster": "Run a local etcd and kube-apiserver, and print the path of their kubeconfig.",
    "demo": "Show the background controller at work on a local control plane.",
    "manifests": "Print the CRDs, RBAC and Deployment that a program needs in a cluster.",
    "new": "Write a small working operator, with its test and manifests, into a new folder.",
    "policy": "Try Kyverno policies on files, or run their tests, with no cluster.",
}


def main(argv: Sequence[str] | None = None) -> int:
    width = max(map(len, COMMANDS))
    listing = "\n".join(f"  {name:{width}}  {summary}" for name, summary in COMMANDS.items())
    flags = Flags(
        "kubeloop",
        f"Commands:\n{listing}\n\n`kubeloop COMMAND --help` lists a command's own flags.",
        arguments="COMMAND [arguments]",
    )
    command, *rest = flags.parse(argv) or flags.fail("no command given")
    if command == "help":
        # Only the words that name a command: a flag could take `--help` for its value, and run.
        words = itertools.takewhile(lambda word: word.isalpha() and word != "help", rest[:2])
        return main([*words, "--help"])
    if command not in COMMANDS:
        flags.fail(f'unknown command "{command}": choose one of {", ".join(COMMANDS)}')
    return program.run(
        f"kubeloop {command}", lambda: importlib.import_module(f".{command}", __name__).main(rest)
    )
