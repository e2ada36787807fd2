"""Lists the parts of a rule that are substituted or evaluated, and tells what they read."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from . import paths, request, schema, templates
from .conditions import each_condition, fragment
from .errors import LimitExceeded
from .expressions import root_names
from .limits import MAX_CONTEXT_ENTRIES
from .mutate import MERGE_PLACE
from .references import References
from .scope import WHOLE_CONTEXT

_BEYOND_METADATA = re.compile(
    r"\brequest\b(?!\s*\.\s*(?:(?:object|oldObject)\.(?:metadata|kind|apiVersion)|name|namespace"
    r"|operation|kind|resource|subResource|uid|dryRun|userInfo|roles|clusterRoles)\b)"
)
_USER = re.compile(
    r"\brequest\s*\.\s*\"?(?:userInfo|roles|clusterRoles)\b|\bserviceAccountName(?:space)?\b"
)


class Fragment(NamedTuple):
    """JSON that may hold references and variables."""

    field: str
    value: Any
    names: frozenset[str]  # that its variables can see
    place: paths.Path = ()


class Query(NamedTuple):
    """JMESPath that is written without braces."""

    field: str
    text: str
    names: frozenset[str]
    on_context: bool  # or else on data that an entry has loaded


class Survey:
    """Every fragment, query, context entry and condition of a rule, each with its field."""

    def __init__(self, rule: schema.RuleSpec) -> None:
        self.fragments: list[Fragment] = []
        self.queries: list[Query] = []
        self.entries: list[tuple[str, schema.Entry]] = []
        self.conditions: list[tuple[str, schema.Condition]] = []
        self.loops: list[tuple[str, schema.GenerateLoop | schema.MutateLoop]] = []
        names = self._guarded("", rule, request.NAMES)
        for field, pattern in rule.generate.patterns.items():
            looped = isinstance(pattern, schema.GenerateLoop)
            inner = self._loop(field, pattern, names, 0) if looped else names
            self.fragments.append(Fragment(field, pattern.fragment, inner, ("generate",)))
        in_patch = set(names)
        for index, target in enumerate(rule.mutate.targets):
            field = f"mutate.targets[{index}]"
            self.fragments.append(Fragment(field, target.fragment, names))
            in_patch |= self._guarded(f"{field}.", target, names | {"target"})
        self._patches("mutate", rule.mutate, frozenset(in_patch), 0)

    def reads_user(self) -> bool:
        return any(_USER.search(text) for text, _ in self._expressions())

    def reads_only_metadata(self) -> bool:
        """True only if that is certain."""
        # A ConfigMap's text, or an escaped variable, may turn into any variable at all.
        if any(entry.config_map for _, entry in self.entries):
            return False
        for field, value, _, _ in self.fragments:
            is_context = ".context[" in f".{field}"
            if is_context and any("\\{{" in text for _, text in paths.strings(value)):
                return False
        return all(
            literal
            and not {WHOLE_CONTEXT, "images"} & set(root_names(text))
            and not _BEYOND_METADATA.search(text)
            for text, literal in self._expressions()
        )

    def _expressions(self) -> Iterator[tuple[str, bool]]:
        """All that is evaluated on the context, and whether that is its final text."""
        texts = [query.text for query in self.queries]
        for part in self.fragments:
            references = References(part.value, part.place)
            texts += [references.resolve(text, at) for at, text in paths.strings(part.value)]
        for text in texts:
            for variable in templates.variables(templates.parse(text)):
                yield variable.expression or variable.source, variable.expression is not None
        for query in self.queries:
            if query.on_context:
                yield query.text, "{{" not in query.text

    def _guarded(
        self,
        prefix: str,
        part: schema.RuleSpec | schema.TargetSpec | schema.GenerateLoop | schema.MutateLoop,
        names: frozenset[str],
    ) -> frozenset[str]:
        """Take in a part's context and preconditions. Returns the names that are seen after it."""
        names |= {entry.name for entry in part.context}
        for index, entry in enumerate(part.context):
            self._entry(f"{prefix}context[{index}]", entry, names)
        for path, condition in each_condition(part.preconditions):
            field = f"{prefix}preconditions{path}"
            self.conditions.append((field, condition))
            self.fragments.append(Fragment(field, fragment(condition), names))
        return names

    def _entry(self, field: str, entry: schema.Entry, names: frozenset[str]) -> None:
        self.entries.append((field, entry))
        if len(self.entries) > MAX_CONTEXT_ENTRIES:
            raise LimitExceeded(f"there are more than {MAX_CONTEXT_ENTRIES} context entries")
        for kind, source in entry.sources.items():
            members = schema.as_json(source)
            if text := members.pop("jmesPath", ""):
                on_context = isinstance(source, schema.Variable) and source.value is None
                self.queries.append(Query(f"{field}.{kind}.jmesPath", text, names, on_context))
            for name, value in members.items():
                self.fragments.append(Fragment(f"{field}.{kind}.{name}", value, names))

    def _loop(self, field: str, loop: Any, names: frozenset[str], depth: int) -> frozenset[str]:
        self.loops.append((field, loop))
        if loop.list:
            self.queries.append(Query(f"{field}.list", loop.list, names, True))
        bound = {"element", "elementIndex", f"element{depth}", f"elementIndex{depth}"}
        return self._guarded(f"{field}.", loop, names | bound)

    def _patches(
        self, field: str, patches: schema.Patches, names: frozenset[str], depth: int
    ) -> None:
        for index, loop in enumerate(patches.foreach):
            inner = f"{field}.foreach[{index}]"
            self._patches(inner, loop, self._loop(inner, loop, names, depth), depth + 1)
        if (merge := patches.patch_strategic_merge) is not None:
            self.fragments.append(
                Fragment(f"{field}.patchStrategicMerge", merge, names, MERGE_PLACE)
            )
        elif text := patches.patches_json6902:
            self.fragments.append(Fragment(f"{field}.patchesJson6902", text, names))
