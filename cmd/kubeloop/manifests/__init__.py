"""`kubeloop manifests PROGRAM`: all that a program needs in a cluster, in the order to apply it.

It only prints, and talks to no cluster.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from ....machinery import is_dns_subdomain
from ... import program
from ...flags import Flags
from ...literals import parse_namespace
from . import carvel, kyverno
from .bundle import Bundle, Install, render


class _Form(NamedTuple):
    """One way to install a program."""

    build: Callable[[Install], Bundle]
    namespace: str
    guest: bool = False  # of an installed Kyverno, whose namespace and CRDs are not ours to write


_BACKGROUND, _CLEANER = "background-controller", "webhook-cleaner"
_PROGRAMS = {
    _BACKGROUND: _Form(kyverno.beside_kyverno, "kyverno", guest=True),
    "gr-cleanup": _Form(kyverno.gr_cleanup, "kyverno"),
    "kapp-controller": _Form(carvel.kapp_controller, "kapp-controller"),
    _CLEANER: _Form(kyverno.cleaner_job, f"kubeloop-{_CLEANER}"),
}
_STANDALONE = _Form(kyverno.standalone, "kyverno")


def main(argv: list[str]) -> None:
    choices = ", ".join(_PROGRAMS)
    flags = Flags(
        "kubeloop manifests",
        "Prints a program's CRDs, RBAC and workload, for `kubectl apply -f -`.\n"
        f"PROGRAM is one of {choices}.",
        arguments="PROGRAM",
    )
    image = flags.custom(
        "image",
        "",
        "The image that you built from deploy/Dockerfile. Without it, "
        f"{Install.local_image()}, which must be on the nodes and is never pulled.",
        parse=_image,
    )
    namespace = flags.custom(
        "namespace",
        "",
        f"Where it runs. Without it: kyverno, kapp-controller, or kubeloop-{_CLEANER} for the Job.",
        parse=parse_namespace,
    )
    guests = f"Off for {_BACKGROUND} without --standalone, and with --init-container."
    crds = flags.boolean(
        "crds", True, f"Print the CRDs. Turn it off where upstream's are installed. {guests}"
    )
    create = flags.boolean("create-namespace", True, f"Print the Namespaces. {guests}")
    standalone = flags.boolean(
        "standalone", False, f"For {_BACKGROUND}: run with no other part of Kyverno."
    )
    host = flags.custom(
        "init-container",
        "",
        f"For {_CLEANER}: in place of a Job, an init container for this service account's Pods.",
        parse=_account,
    )

    given, *rest = flags.parse(argv) or flags.fail(f"no PROGRAM given: choose one of {choices}")
    if extra := flags.parse(rest):  # people put flags after the name too
        flags.fail(f"unexpected argument {extra[0]!r}: give one PROGRAM, and write --flag=false")
    name = given.removeprefix("kubeloop-")
    form = _PROGRAMS.get(name) or flags.fail(f"unknown PROGRAM {given!r}: choose one of {choices}")
    for flag, owner in ((standalone, _BACKGROUND), (host, _CLEANER)):
        if flag.value and name != owner:
            flags.fail(f"--{flag.name} is only for {owner}")
    if standalone.value:
        form = _STANDALONE
    elif host.value:
        form = _Form(lambda it: kyverno.cleaner_init(it, host.value), "kyverno", guest=True)

    bundle = form.build(Install(f"kubeloop-{name}", namespace.value or form.namespace, image.value))
    with_crds, with_namespaces = (f.value if f.given else not form.guest for f in (crds, create))
    if not image.value:
        program.say(f"No --image given: the nodes must already have {Install.local_image()}.")
    if with_crds and bundle.crds:
        program.say("This has CRDs. Where upstream's are installed, pass --crds=false.")
    print(render(bundle, crds=with_crds, namespaces=with_namespaces), end="")


def _image(text: str) -> str:
    if "://" in text or not re.fullmatch(r"[\w.:/@\[\]-]*", text, re.ASCII):
        raise ValueError("write an image's reference, as HOST/NAME:TAG or HOST/NAME@DIGEST")
    return text


def _account(text: str) -> str:
    if text and not is_dns_subdomain(text):
        raise ValueError("write the name of the service account that the Pod runs as")
    return text
