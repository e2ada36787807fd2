"""The names in a new project. Each is one that Python, Docker and the API server accept."""

import re
from typing import NamedTuple

from ...program import UsageError

_LONGEST = 40  # with the suffixes added here and by Kubernetes, still a label of 63
_WORDS = r"[a-z][a-z0-9]*(-[a-z0-9]+)*"
_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"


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
    if plural:
        _require("--plural", plural, _WORDS, "lower-case letters and digits, such as webbackups")
    _require("--group", group, rf"{_LABEL}(\.{_LABEL})+", "a domain such as example.com", 63)
    if re.search(r"(^|\.)(k8s|kubernetes)\.io$", group):
        raise UsageError(f"--group {group} is reserved for Kubernetes: use a domain that you own")
    # The suffix keeps a project called `queue` or `view` from hiding a module or a built-in role.
    app = name if stem != name else f"{name}-operator"
    return Names(app, app.replace("-", "_"), group, kind, plural or _plural(kind.lower()))


def _require(what: str, text: str, pattern: str, form: str, longest: int = _LONGEST) -> None:
    if len(text) > longest or not re.fullmatch(pattern, text):
        raise UsageError(f"{text!r} cannot be {what}: write at most {longest} characters, {form}")


def _plural(word: str) -> str:
    if re.search("[^aeiou]y$", word):
        return f"{word[:-1]}ies"
    return f"{word}es" if word.endswith(("s", "x", "z", "ch", "sh")) else f"{word}s"
