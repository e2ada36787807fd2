"""The names in a new project. Each is one that Python, Docker and the API server accept."""

import re
from typing import NamedTuple

from ....machinery import is_dns_subdomain
from ...program import UsageError

_LONGEST = 40  # with the suffixes added here and by Kubernetes, still a label of 63
_WORDS = r"[a-z][a-z0-9]*(-[a-z0-9]+)*"
# The server accepts a CRD with any of these, and the trouble comes only with its first object.
_KUBECTLS_KINDS = ("List", "Status")
_NAMESPACE_SUBRESOURCES = ("status", "finalize")


class Names(NamedTuple):
    """What the templates may use."""

    app: str  # of the image, the namespace and the objects in it
    package: str
    group: str
    kind: str
    plural: str


def choose_names(name: str, *, kind: str, plural: str, group: str) -> Names:
    """An empty `kind` or `plural` is derived. Raises UsageError."""
    _require("NAME", name, _WORDS, "lower-case letters, digits and hyphens, such as web-backup")
    stem = re.sub("-(operator|controller)$", "", name)
    kind = kind or "".join(word.capitalize() for word in stem.split("-"))
    _require("--kind", kind, "[A-Z][A-Za-z0-9]*", "CamelCase letters and digits, such as WebBackup")
    if kind in _KUBECTLS_KINDS:
        raise UsageError(f"kubectl takes the kind {kind} for its own: give another with --kind")
    if plural in _NAMESPACE_SUBRESOURCES:
        raise UsageError(f"--plural {plural} is a path under every Namespace: choose another")
    if plural:
        _require("--plural", plural, _WORDS, "lower-case letters and digits, such as webbackups")
    if len(group) > 63 or "." not in group or not is_dns_subdomain(group):
        raise UsageError(
            f"{group!r} cannot be --group: write a domain of up to 63 characters, like example.com"
        )
    if re.search(r"(^|\.)(k8s|kubernetes)\.io$", group):
        raise UsageError(f"--group {group} is reserved for Kubernetes: use a domain that you own")
    # The suffix keeps a project called `queue` or `view` from hiding a module or a built-in role.
    app = name if stem != name else f"{name}-operator"
    return Names(app, app.replace("-", "_"), group, kind, plural or _plural(kind.lower()))


def _require(what: str, text: str, pattern: str, form: str) -> None:
    if len(text) > _LONGEST or not re.fullmatch(pattern, text):
        raise UsageError(f"{text!r} cannot be {what}: write at most {_LONGEST} characters, {form}")


def _plural(word: str) -> str:
    if re.search("[^aeiou]y$", word):
        return f"{word[:-1]}ies"
    return f"{word}es" if word.endswith(("s", "x", "z", "ch", "sh")) else f"{word}s"
