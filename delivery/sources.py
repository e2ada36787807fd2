"""From one entry of `spec.fetch` to one directory of vendir's configuration."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from . import specs
from .results import DeliveryError
from .specs import not_a_flag
from .trees import inside

_NAMES = {
    specs.Inline: "inline",
    specs.Http: "http",
    specs.Git: "git",
    specs.Image: "image",
    specs.Bundle: "imgpkgBundle",
    specs.Chart: "helmChart",
}


class Directory(NamedTuple):
    path: str  # relative to the work directory
    contents: dict[str, Any]
    new_root: str  # a subPath that is left for us to apply


def directory_for(
    entry: specs.FetchEntry, index: int, work: Path, skip_tls_verify: Sequence[str]
) -> Directory:
    source = entry.source
    if source is None:
        raise DeliveryError("Unsupported way to fetch templates")
    target = inside(work, entry.path or str(index))
    if target == work:
        raise DeliveryError(f"Invalid path: {entry.path}")
    _refuse_flags(source)

    fields = msgspec.to_builtins(source)
    inside(target, sub_path := fields.pop("subPath", ""))
    if _skips_verification(source, skip_tls_verify):
        fields["dangerousSkipTLSVerify"] = True
    contents = {"path": ".", _NAMES[type(source)]: fields}
    path = str(target).removeprefix(f"{work}/")
    if isinstance(source, specs.Git):
        fields["depth"] = source.depth
        # Only git can bring symbolic links, and vendir would follow one in newRootPath.
        return Directory(path, contents, sub_path)
    return Directory(path, {**contents, "newRootPath": sub_path}, "")


def _refuse_flags(source: object) -> None:
    """vendir hands these to git and helm as they are."""
    if isinstance(source, specs.Git):
        not_a_flag(source.url, "git.url")
        not_a_flag(source.ref.removeprefix("origin/"), "git.ref")
    elif isinstance(source, specs.Chart):
        not_a_flag(source.name, "helmChart.name")
        not_a_flag(source.name.removeprefix("stable/"), "helmChart.name")
        not_a_flag(source.version, "helmChart.version")
        if source.repository:
            not_a_flag(source.repository.url.removeprefix("oci://"), "helmChart.repository.url")


def _skips_verification(source: object, listed: Sequence[str]) -> bool:
    if isinstance(source, specs.Git):
        names = {_host(source.url.partition("://")[2])}
    elif isinstance(source, specs.Image | specs.Bundle):
        registry = _registry(source.url if isinstance(source, specs.Image) else source.image)
        names = {registry, _host(registry)}
    else:
        return False
    return any(name.strip().lower() in names - {""} for name in listed)


def _registry(image: str) -> str:
    first, slash, _ = image.lower().partition("/")
    named = slash and ("." in first or ":" in first or first == "localhost")
    return first if named and first != "docker.io" else "index.docker.io"


def _host(address: str) -> str:
    try:
        return urlsplit(f"//{address}").hostname or ""
    except ValueError:
        return ""
