"""Reads policies and objects. Each error names its file."""

import os
import sys
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from ....policy import (
    Manifest,
    Policy,
    PolicyError,
    PolicyException,
    compile_exception,
    compile_policy,
    schema,
    with_autogen,
)
from ....policy.documents import load_documents
from ....policy.errors import located
from ....policy.manifests import kind_of
from ... import program
from .kinds import check_spelling
from .offline import Identity

T = TypeVar("T")

TEST_FILES = ("kyverno-test.yaml", "kyverno-test.yml")
STDIN = Path("-")


@dataclass
class Policies:
    """All that some policy files hold."""

    policies: list[tuple[Path, Policy]] = field(default_factory=list)
    exceptions: list[PolicyException] = field(default_factory=list)
    others: list[tuple[Path, Identity]] = field(default_factory=list)


def read_policies(paths: Iterable[Path], given: Collection[str]) -> Policies:
    found = Policies()
    for path, manifest in _objects(paths):
        identity = Identity.of(manifest)
        if identity[:2] in (("kyverno.io", "ClusterPolicy"), ("kyverno.io", "Policy")):
            policy = with_autogen(compile_policy(manifest, given=given), given=given)
            found.policies.append((path, policy))
            warn(f"{path}: {warning}" for warning in policy.warnings)
        elif identity[:2] == ("kyverno.io", "PolicyException"):
            with located(str(path)):
                found.exceptions.append(compile_exception(manifest))
        else:
            found.others.append((path, identity))
    return found


def read_objects(paths: Iterable[Path], *, strict: bool = False) -> list[Manifest]:
    """`strict` refuses what an API server would. Kyverno's own tests have such objects."""
    objects = []
    for path, obj in _objects(paths, needs_kind=strict):
        if strict:
            with located(f"{path}: {Identity.of(obj)}".rstrip()):
                check_spelling(kind_of(obj))
                _check_metadata(obj.get("metadata") or {})
        objects.append(obj)
    return objects


def read_one(path: Path, shape: type[T]) -> T:
    """A file of settings."""
    documents = read_documents(path)
    if len(documents) > 1:
        raise PolicyError(f"{path}: there are {len(documents)} documents, and only one is allowed")
    return read_fields(path, documents[0] if documents else {}, shape)


def read_fields(path: Path, document: Manifest, shape: type[T]) -> T:
    """Warns of each field that means nothing."""
    with located(str(path)):
        parsed = schema.read(document, shape)
    warn(f"{path}: {name}: {schema.IGNORED}" for name in schema.unknown_fields(document, parsed))
    return parsed


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        program.say(f"warning: {warning}")


def read_documents(path: Path) -> list[Manifest]:
    try:
        data = sys.stdin.buffer.read() if path == STDIN else path.read_bytes()
    except OSError as error:
        raise PolicyError(f"{path}: {error.strerror}") from None
    return load_documents(data, source=str(path))


def walk(folder: Path, *, hidden: bool) -> Iterator[Path]:
    """Every file beneath, in order."""

    def fail(error: OSError) -> None:
        raise PolicyError(f"{error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = sorted(f for f in folders if f != ".git" and (hidden or f[0] != "."))
        yield from (Path(parent, name) for name in sorted(names) if hidden or name[0] != ".")


def _objects(paths: Iterable[Path], *, needs_kind: bool = True) -> Iterator[tuple[Path, Manifest]]:
    for path in paths:
        for file in _manifest_files(path):
            for number, document in enumerate(read_documents(file), 1):
                # A folder may hold other YAML too, such as a chart's values.
                if file != path and not {"apiVersion", "kind"} & document.keys():
                    continue
                if not needs_kind and "kind" not in document:
                    warn([f"{file}: object {number} has no kind, and is passed over"])
                    continue
                with located(f"{file}: object {number}"):
                    schema.read_head(document)
                yield file, document


def _manifest_files(path: Path) -> list[Path]:
    if path == STDIN or not path.is_dir():
        return [path]
    return [
        file
        for file in walk(path, hidden=False)
        if file.suffix.lower() in (".yaml", ".yml", ".json") and file.name not in TEST_FILES
    ]


def _check_metadata(metadata: Manifest) -> None:
    if not metadata.get("name") and not metadata.get("generateName"):
        raise PolicyError("metadata.name is missing")
    for section in ("labels", "annotations"):
        for name, value in (metadata.get(section) or {}).items():
            if not isinstance(value, str | None):
                raise PolicyError(f"metadata.{section}.{name} must be a string: put it in quotes")
