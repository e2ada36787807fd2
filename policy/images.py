"""Container image references, split as Kyverno's `images` variable shows them.

Unlike Docker, Kyverno adds no `library/` to a short name.
"""

import re
from dataclasses import dataclass

from .errors import PolicyError

_LABEL = r"[a-zA-Z0-9]++(?:-++[a-zA-Z0-9]++)*+"
_COMPONENT = r"[a-z0-9]++(?:(?:__|[._]|-++)[a-z0-9]++)*+"
_REFERENCE = re.compile(
    rf"(?:(?P<registry>(?:{_LABEL}(?:\.{_LABEL})*+|\[[a-fA-F0-9:]++\])(?::[0-9]++)?)/)?"
    rf"(?P<path>{_COMPONENT}(?:/{_COMPONENT})*+)"
    r"(?::(?P<tag>\w[\w.-]{0,127}))?"
    r"(?:@(?P<digest>sha256:[a-f0-9]{64}|sha384:[a-f0-9]{96}|sha512:[a-f0-9]{128}))?",
    re.ASCII,
)
_LONGEST_PATH = 255


@dataclass(frozen=True)
class Image:
    """`reference` ends in the digest if there is one; `reference_with_tag` never does."""

    registry: str
    path: str
    name: str
    tag: str
    digest: str
    reference: str
    reference_with_tag: str


def parse_image(
    reference: str, *, default_registry: str = "docker.io", write_registry: bool = True
) -> Image:
    """Without `write_registry`, a reference that names no registry is left with none."""
    short = not _names_registry(reference)
    found = _REFERENCE.fullmatch(f"{default_registry}/{reference}" if short else reference)
    if not found or len(found["path"]) > _LONGEST_PATH:
        raise PolicyError(
            "the image reference is malformed: write [registry/]path[:tag][@sha256:digest], "
            "with the path in lower case"
        )
    registry = "" if short and not write_registry else found["registry"] or ""
    path, digest = found["path"], found["digest"] or ""
    tag = found["tag"] or ("" if digest else "latest")
    repository = f"{registry}/{path}" if registry else path
    with_tag = f"{repository}:{tag}" if tag else repository
    return Image(
        registry=registry,
        path=path,
        name=path.rpartition("/")[2],
        tag=tag,
        digest=digest,
        reference=f"{repository}@{digest}" if digest else with_tag,
        reference_with_tag=with_tag,
    )


def _names_registry(reference: str) -> bool:
    first, slash, _ = reference.partition("/")
    return bool(slash) and (
        "." in first or ":" in first or first == "localhost" or first != first.lower()
    )
