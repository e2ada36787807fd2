"""What makes a Package or a PackageMetadata valid, beyond the schema that storage enforces."""

import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ....machinery import is_dns_subdomain, parse_duration
from ..versions import Constraints, Version
from .refusals import Refusal
from .resources import GROUP, PACKAGES, Json, Resource, at

MAX_DEPTH = 200
_MAX_NAME = 253
_MAX_PACKAGE_NAME = _MAX_NAME * 5 // 8  # bytes, of which base32 makes a stored name
_OPTIONAL: dict[str, tuple[Callable[[str], object], str]] = {
    "spec.kappControllerVersionSelection.constraints": (Constraints.parse, "a version constraint"),
    "spec.kubernetesVersionSelection.constraints": (Constraints.parse, "a version constraint"),
    "spec.template.spec.syncPeriod": (parse_duration, "a duration"),
}


class FieldError(NamedTuple):
    field: str
    reason: str
    message: str

    def __str__(self) -> str:
        return f"{self.field}: {self.message}"


def field_errors(resource: Resource, obj: Json) -> list[FieldError]:
    """At most one for each field. `obj` may have any shape."""
    # One object too deep for Python's decoders would spoil every list that holds it.
    if deep := [field for field, value in obj.items() if _deeper_than(MAX_DEPTH, value)]:
        message = f"Invalid value: must not nest more than {MAX_DEPTH} levels deep"
        return [FieldError(field, "FieldValueInvalid", message) for field in deep]
    if resource is PACKAGES:
        return list(_check_package(obj))
    return list(_check_qualified_name(obj, "metadata.name"))


def require_valid(resource: Resource, obj: Json) -> None:
    errors = field_errors(resource, obj)
    if not errors:
        return
    kind, name = resource.kind.kind, obj["metadata"].get("name") or ""
    listed = str(errors[0]) if len(errors) == 1 else f"[{', '.join(map(str, errors))}]"
    causes = [error._asdict() for error in errors]
    raise Refusal(
        422,
        f'{kind}.{GROUP} "{name}" is invalid: {listed}',
        {"name": name, "group": GROUP, "kind": kind, "causes": causes},
    )


def _check_package(obj: Json) -> Iterator[FieldError]:
    name, ref_name, version = (
        at(obj, field) or "" for field in ("metadata.name", "spec.refName", "spec.version")
    )
    yield from _check_qualified_name(obj, "spec.refName")
    if version == "":
        yield _invalid("spec.version", version, "cannot be empty")
    else:
        yield from _check_parses(obj, "spec.version", Version.parse, "valid semver")
    if name != f"{ref_name}.{version}":
        yield _invalid("metadata.name", name, "must be <spec.refName> + '.' + <spec.version>")
    elif len(name.encode()) > _MAX_PACKAGE_NAME:
        yield _invalid("metadata.name", name, f"must be no more than {_MAX_PACKAGE_NAME} bytes")
    for field, (parse, what) in _OPTIONAL.items():
        if at(obj, field) is not None:
            yield from _check_parses(obj, field, parse, what)
    if at(obj, "spec.template.spec") is None:
        yield FieldError("spec.template.spec", "FieldValueRequired", "Required value")


def _check_qualified_name(obj: Json, field: str) -> Iterator[FieldError]:
    name = at(obj, field)
    if name in (None, ""):
        yield FieldError(field, "FieldValueRequired", "Required value: cannot be empty")
    elif not isinstance(name, str) or not is_dns_subdomain(name):
        rule = (
            f"must be a lowercase RFC 1123 subdomain of at most {_MAX_NAME} characters, "
            "such as app.example.com"
        )
        yield _invalid(field, name, rule)
    elif name.count(".") < 2:
        rule = "should be a domain with at least three segments separated by dots"
        yield _invalid(field, name, rule)


def _check_parses(
    obj: Json, field: str, parse: Callable[[str], object], what: str
) -> Iterator[FieldError]:
    value = at(obj, field)
    if not isinstance(value, str):
        yield _invalid(field, value, f"must be {what}: write it as a string, in quotes")
        return
    try:
        parse(value)
    except ValueError as error:
        yield _invalid(field, value, f"must be {what}: {error}")


def _invalid(field: str, value: object, rule: str) -> FieldError:
    shown = json.dumps(value, ensure_ascii=False, default=str)
    return FieldError(field, "FieldValueInvalid", f"Invalid value: {shown}: {rule}")


def _deeper_than(limit: int, value: Any) -> bool:
    level = [value]
    for _ in range(limit):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
        if not level:
            return False
    return True
