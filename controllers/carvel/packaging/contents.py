"""A repository's template stage: from the fetched tree to its Packages and PackageMetadatas."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ....delivery.results import Result
from ....delivery.safe_yaml import to_yaml
from ....delivery.template import Templater
from ....machinery import Object, Stop
from ..apiserver.resources import RESOURCES
from . import documents
from .entries import Entry
from .errors import PackagingError, refuse

_YTT = {"ytt": {"ignoreUnknownComments": True, "paths": ["packages"]}}
_KBLD = {"kbld": {"paths": ["-", ".imgpkg/images.yml"]}}
_NO_PACKAGES = "Invalid package repository content: must contain 'packages/' directory but did not"


@dataclass(frozen=True, kw_only=True)
class Contents(Result):
    entries: list[Entry] = field(default_factory=list, repr=False)


def render(
    templater: Templater, owner: Object, directory: Path, stop: Stop, *, pin_images: bool
) -> Contents:
    """Run ytt, keep the two kinds and, for a bundle, have kbld put in the locked images."""
    if not (directory / "packages").is_dir():
        return Contents.failure(_NO_PACKAGES)
    try:
        result = templater.template(owner, [_YTT], directory, stop)
        entries = _entries(documents.read(result.output), owner.namespace)
        if pin_images and entries:
            stream = b"---\n".join(to_yaml(entry.manifest()) for entry in entries)
            result = templater.template(owner, [_KBLD], directory, stop, stream=stream)
            entries = _entries(documents.read(result.output), owner.namespace)
    except PackagingError as error:
        return Contents.like_a_program(error, "Templating dir")
    reported = {each.name: getattr(result, each.name) for each in dataclasses.fields(Result)}
    return Contents(**reported, entries=entries)


def _entries(found: Iterable[Any], namespace: str) -> list[Entry]:
    entries: list[Entry] = []
    problems: list[str] = []
    for document in found:
        if not isinstance(document, dict):
            continue
        for resource in RESOURCES.values():
            if resource.kind == (document.get("apiVersion"), document.get("kind")):
                faults: list[str] = []
                entries.append(Entry.of(resource, document, namespace, faults))
                problems += [f"{entries[-1]} is invalid: {fault}" for fault in faults]
    refuse(problems)
    return entries
