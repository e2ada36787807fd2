"""The App that an install stands for: the Package's template with the install's choices put in.

Nothing here talks to the cluster.
"""

from collections.abc import Iterable, Mapping, MutableMapping
from typing import Any

from ....machinery import Object, format_duration, parse_duration
from .errors import PackagingError

HANDED_OVER = (
    "serviceAccountName",
    "cluster",
    "defaultNamespace",
    "paused",
    "canceled",
    "noopDelete",
)

_EXT = "ext.packaging.carvel.dev/"


def validate(install: Object) -> None:
    """Refuse what the CRD's schema cannot."""
    faults = [
        f"spec.values[{index}].secretRef: Required value"
        for index, entry in enumerate(install.at("spec", "values", default=()))
        if not (entry.get("secretRef") or {}).get("name")
    ]
    try:
        parse_duration(install.at("spec", "syncPeriod") or "0")
    except ValueError as error:
        faults.append(f"spec.syncPeriod: {error}")
    if faults:
        listed = faults[0] if len(faults) == 1 else f"[{', '.join(faults)}]"
        raise PackagingError(f"Invalid fields: {listed}")


def app_spec(install: Object, package: Object, *, default_sync_period: float) -> dict[str, Any]:
    spec: dict[str, Any] = package.at("spec", "template", "spec", default={})
    hand_over(install, spec)
    period = install.at("spec", "syncPeriod")
    spec["syncPeriod"] = format_duration(parse_duration(period) if period else default_sync_period)
    _set_fetch_secrets(spec.get("fetch") or (), install.annotations)
    steps = spec.get("template") or ()
    _extend_templates(steps, install.annotations)
    _add_values(steps, install)
    return spec


def hand_over(install: Object, spec: MutableMapping[str, Any]) -> None:
    """The install has the last word on these even when it is silent: a Package picks no account."""
    for field in HANDED_OVER:
        if value := install.at("spec", field):
            spec[field] = value
        else:
            spec.pop(field, None)


def _set_fetch_secrets(fetch: Iterable[dict[str, Any]], annotations: Mapping[str, str]) -> None:
    for index, entry in enumerate(fetch):
        if not (name := annotations.get(f"{_EXT}fetch-{index}-secret-name")):
            continue
        holders = [entry.get(source) for source in ("image", "http", "git", "imgpkgBundle")]
        for holder in (*holders, (entry.get("helmChart") or {}).get("repository")):
            if holder is not None:
                holder["secretRef"] = {"name": name}


def _extend_templates(steps: Iterable[dict[str, Any]], annotations: Mapping[str, str]) -> None:
    if (ytt := _first(steps, "ytt")) is not None:
        _add_inline(ytt, _numbered(annotations, "ytt-paths-from-secret-name"))
    if (helm := _first(steps, "helmTemplate")) is not None:
        _append(helm, "valuesFrom", _numbered(annotations, "helm-template-values-from-secret-name"))
        for field in ("name", "namespace"):
            if value := annotations.get(f"{_EXT}helm-template-{field}"):
                helm[field] = value


def _add_values(steps: Iterable[dict[str, Any]], install: Object) -> None:
    secrets = [entry["secretRef"]["name"] for entry in install.at("spec", "values", default=())]
    step = _first(steps, "ytt", "helmTemplate")
    if step is None:
        step = _first(steps, "cue")
    if step is None:
        return
    if step is _first(steps, "ytt") and f"{_EXT}ytt-data-values-overlays" in install.annotations:
        _add_inline(step, secrets)
    else:
        _append(step, "valuesFrom", secrets)


def _first(steps: Iterable[dict[str, Any]], *tools: str) -> dict[str, Any] | None:
    found = (step.get(tool) for step in steps for tool in tools)
    return next((settings for settings in found if settings is not None), None)


def _numbered(annotations: Mapping[str, str], name: str) -> list[str]:
    """The values of the annotation `name` and of each `name.<suffix>`, in order of suffix."""
    base = _EXT + name
    return [v for k, v in sorted(annotations.items()) if k == base or k.startswith(f"{base}.")]


def _add_inline(ytt: dict[str, Any], secrets: list[str]) -> None:
    if secrets:
        _append(ytt.setdefault("inline", {}), "pathsFrom", secrets)


def _append(holder: dict[str, Any], field: str, secrets: list[str]) -> None:
    if secrets:
        holder.setdefault(field, []).extend({"secretRef": {"name": name}} for name in secrets)
