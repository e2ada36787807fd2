"""Who is measured, and the versions that they are pinned to. Go's are in subjects/go/go.mod."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PythonProgram:
    module: str
    requirements: tuple[str, ...]  # "." is this checkout
    reported: tuple[str, ...] = ()  # other packages whose versions move its figures
    free_threaded: bool = False


@dataclass(frozen=True)
class GoProgram:
    package: str


KUBELOOP, FREE_THREADED = "kubeloop", "kubeloop-free-threaded"
PROTOBUF, DYNAMIC = "client-go-protobuf", "client-go-dynamic"
CONTROLLER_RUNTIME = "controller-runtime"
KUBERNETES, KOPF, CLOUDCOIL = "kubernetes", "kopf", "cloudcoil"
STDLIB = "queue.Queue"

PYTHON_PEERS = (CLOUDCOIL, KOPF, KUBERNETES)

_OURS = ("kubeloop", "msgspec", "urllib3")

PROGRAMS: dict[str, PythonProgram | GoProgram] = {
    KUBELOOP: PythonProgram("with_kubeloop", (".",), _OURS),
    FREE_THREADED: PythonProgram("with_kubeloop", (".",), _OURS, free_threaded=True),
    PROTOBUF: GoProgram("typed"),
    DYNAMIC: GoProgram("dynamic"),
    CONTROLLER_RUNTIME: GoProgram("controllerruntime"),
    # Later releases of the models require an older cloudcoil.
    CLOUDCOIL: PythonProgram(
        "with_cloudcoil",
        ("cloudcoil==0.8.0", "cloudcoil.models.kubernetes==1.32.1.3"),
        ("httpx", "pydantic"),
    ),
    KOPF: PythonProgram("with_kopf", ("kopf==1.45.2", "kubernetes==37.0.3"), ("aiohttp",)),
    KUBERNETES: PythonProgram("with_kubernetes", ("kubernetes==37.0.3",), ("pydantic", "urllib3")),
    STDLIB: PythonProgram("with_stdlib", ()),
}
