"""Kind selectors: `Kind`, `version/Kind` or `group/version/Kind`, then perhaps a subresource."""

import re
from dataclasses import dataclass

from ..machinery import Kind
from . import globs
from .errors import NoSuchKind, PolicyError

_VERSION = re.compile(r"v[0-9]+((alpha|beta)[0-9]+)?|v[0-9a-z]*[*?]")


@dataclass(frozen=True)
class KindSelector:
    """Four globs. An empty subresource selects the main resource alone."""

    group: str
    version: str
    kind: str
    subresource: str = ""

    @classmethod
    def parse(cls, text: str) -> "KindSelector":
        """Raises PolicyError."""
        *parts, last = text.split("/")
        parts += last.split(".")
        parts = ["*"] * _omitted(parts) + parts
        if not 3 <= len(parts) <= 4 or not all(parts[1:]):
            raise PolicyError(
                f"{text!r} is not a kind: write Kind, version/Kind or group/version/Kind, "
                "and after it /subresource if you mean one"
            )
        return cls(*parts)

    @classmethod
    def join(cls, api_version: str, kind: str) -> "KindSelector":
        """The selector that a target spells in two fields."""
        if not api_version:
            return cls.parse(kind)
        group, slash, version = api_version.rpartition("/")
        name, _, subresource = kind.replace(".", "/").partition("/")
        return cls(group if slash else "*", version, name, subresource)

    def matches(self, kind: Kind, subresource: str = "") -> bool:
        if not (
            globs.matches(self.kind, kind.kind)
            and globs.matches(self.group, kind.group)
            and globs.matches(self.version, kind.version)
        ):
            return False
        # Ephemeral containers can be added in no other way, and a rule on Pods means them too.
        if (kind, subresource, self.subresource) == (("v1", "Pod"), "ephemeralcontainers", ""):
            return True
        return globs.matches(self.subresource, subresource)

    def __str__(self) -> str:
        parts = [self.group, self.version, self.kind]
        while len(parts) > 1 and parts[0] == "*":
            del parts[0]
        return "/".join(filter(None, [*parts, self.subresource]))


def no_such_kind(selector: KindSelector) -> NoSuchKind:
    return NoSuchKind(f"the cluster has no kind {selector}: check its spelling and its CRD")


def _omitted(parts: list[str]) -> int:
    """How many of group and version were left out. `*` can stand for any part, hence the cases."""
    match parts:
        case [_]:
            return 2
        case ["*", second]:
            return 2 if second == second.lower() else 1
        case [first, _]:
            return 1 if _VERSION.fullmatch(first) else 2
        case ["*", second, third]:
            return 0 if _VERSION.fullmatch(second) or third != third.lower() else 1
        case [first, _, _]:
            return 1 if _VERSION.fullmatch(first) else 0
    return 0
