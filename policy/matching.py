"""`match` and `exclude`. They read the trigger's metadata, and its namespace's labels if asked."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from ..machinery import Key, LabelSelector, SelectorError
from . import globs
from .errors import PolicyError
from .kinds import KindSelector
from .lookups import Objects
from .manifests import kind_of
from .model import Trigger
from .request import NAMESPACE, user_of
from .schema import Block, Match, ResourceFilter, Subject

_EVERYTHING = ResourceFilter()
_parse_kind = lru_cache(maxsize=1024)(KindSelector.parse)


class GlobSelector:
    """A label selector whose `matchLabels` may hold globs. Raises PolicyError."""

    def __init__(self, selector: Mapping[str, Any] | None) -> None:
        rest = dict(selector or {})
        labels = rest.pop("matchLabels", {})
        if not isinstance(labels, dict) or not all(isinstance(v, str) for v in labels.values()):
            raise PolicyError("matchLabels must map names to strings: put each value in quotes")
        self._globs = {k: v for k, v in labels.items() if globs.has_wildcard(k + v)}
        literal = {k: v for k, v in labels.items() if k not in self._globs}
        try:
            self.literal = LabelSelector.parse({"matchLabels": literal, **rest})
        except SelectorError as error:
            raise PolicyError(str(error)) from None

    @property
    def has_globs(self) -> bool:
        return bool(self._globs)

    def matches(self, labels: Mapping[str, str] | None) -> bool:
        return self.literal.matches(labels) and _all_pairs_match(self._globs, labels or {})


class Matcher:
    """Tests blocks against one trigger."""

    def __init__(self, trigger: Trigger, objects: Objects, *, ignore_operations: bool) -> None:
        self._trigger = trigger
        self._objects = objects
        self._ignore_operations = ignore_operations
        self._kind = trigger.kind or kind_of(trigger.object)
        self._metadata = metadata = trigger.object.get("metadata") or {}
        # The object of a request for `exec` and the like has no metadata.
        name = metadata.get("name") or metadata.get("generateName") or trigger.request.get("name")
        namespace = metadata.get("namespace") or trigger.request.get("namespace")
        self.key = Key("" if self._kind == NAMESPACE else namespace or "", name or "")
        self._knows_user = any((trigger.requester or {}).values()) or bool(user_of(trigger))

    def why_not(self, match: Match) -> str | None:
        """None if `match` holds."""
        if not match.any:
            return next(filter(None, map(self._why_not, match.blocks)), None)
        reasons = []
        for block in match.any:
            if (reason := self._why_not(block)) is None:
                return None
            reasons.append(reason)
        return "; ".join(dict.fromkeys(reasons))

    def excluded_by(self, exclude: Match) -> bool:
        return (any if exclude.any else all)(map(self._excludes, exclude.blocks))

    def _excludes(self, block: Block) -> bool:
        if block.names_user and not self._knows_user:
            return False
        if block.resources.operations and self._ignore_operations:
            return False
        return self._why_not(block) is None

    def _why_not(self, block: Block) -> str | None:
        asks_user = block.names_user and self._knows_user
        if not asks_user and block.resources == _EVERYTHING:
            return "the block is empty"
        return (
            self._wrong_identity(block.resources)
            or (self._wrong_user(block) if asks_user else None)
            or self._wrong_labels(block.resources)
        )

    def _wrong_identity(self, wanted: ResourceFilter) -> str | None:
        operation, subresource = self._trigger.operation, self._trigger.subresource
        selectors = map(_parse_kind, wanted.kinds)
        if wanted.kinds and not any(s.matches(self._kind, subresource) for s in selectors):
            return _not_among("the kind", wanted.kinds)
        if wanted.operations and not self._ignore_operations and operation not in wanted.operations:
            return _not_among("the operation", wanted.operations)
        for names in (wanted.names, (wanted.name,) if wanted.name else ()):
            if names and not _any_matches(names, [self.key.name]):
                return _not_among("the name", names)
        namespace = self.key.name if self._kind == NAMESPACE else self.key.namespace
        if wanted.namespaces and not _any_matches(wanted.namespaces, [namespace]):
            return _not_among("the namespace", wanted.namespaces)
        return None

    def _wrong_labels(self, wanted: ResourceFilter) -> str | None:
        if not _all_pairs_match(wanted.annotations, self._metadata.get("annotations") or {}):
            return "the annotations do not match"
        labels = self._metadata.get("labels")
        if wanted.selector and not GlobSelector(wanted.selector).matches(labels):
            return "the labels do not match the selector"
        if wanted.namespace_selector is None:
            return None
        if self._kind == NAMESPACE:
            return "a namespaceSelector never selects a Namespace"
        labels = self._objects.namespace_labels(self.key.namespace) if self.key.namespace else {}
        if not GlobSelector(wanted.namespace_selector).matches(labels):
            return "the namespace's labels do not match the namespaceSelector"
        return None

    def _wrong_user(self, block: Block) -> str | None:
        requester = self._trigger.requester or {}
        for field, wanted in (("roles", block.roles), ("clusterRoles", block.cluster_roles)):
            if wanted and not _any_matches(wanted, requester.get(field) or ()):
                return f"the requester has none of the {field} {', '.join(wanted)}"
        if block.subjects and not any(map(self._is_requester, block.subjects)):
            return "the requester is none of the subjects"
        return None

    def _is_requester(self, subject: Subject) -> bool:
        user = user_of(self._trigger)
        if subject.kind == "Group":
            return _any_matches([subject.name], user.get("groups") or ())
        names = {
            "User": subject.name,
            "ServiceAccount": f"system:serviceaccount:{subject.namespace}:{subject.name}",
        }
        return subject.kind in names and globs.matches(
            names[subject.kind], user.get("username") or ""
        )


def _not_among(what: str, wanted: Iterable[str]) -> str:
    return f"{what} is not {' or '.join(wanted)}"


def _any_matches(patterns: Iterable[str], texts: Iterable[str]) -> bool:
    return any(globs.matches(pattern, text) for pattern in patterns for text in texts)


def _all_pairs_match(wanted: Mapping[str, str], present: Mapping[str, str]) -> bool:
    return all(
        any(
            globs.matches(key, k) and globs.matches(value, str(v or "")) for k, v in present.items()
        )
        for key, value in wanted.items()
    )
