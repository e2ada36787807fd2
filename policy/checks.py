"""What Kyverno's webhook refuses in a rule, as far as its text can tell."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from . import confinement, expressions, paths, request, schema, templates
from .dry_run import PLACEHOLDER, dry_text
from .errors import PolicyError
from .generate import source_selector
from .inspection import Survey
from .kinds import KindSelector
from .limits import MAX_FOREACH_DEPTH
from .matching import GlobSelector
from .mutate import each_patch
from .operators import is_operator
from .patches import parse_operations
from .references import References
from .scope import WHOLE_CONTEXT
from .substitution import brief
from .templates import has_variables


class Checker:
    """Collects faults, as pairs of field and message. `given` are further names of variables."""

    def __init__(self, home: str, given: Collection[str] = ()) -> None:
        self.faults: list[tuple[str, str]] = []
        self._home = home
        self._given = frozenset(given)

    def rule(self, rule: schema.RuleSpec, survey: Survey, *, generates: bool) -> None:
        self.match("match", rule.match)
        self.match("exclude", rule.exclude)
        has_kinds = any(block.resources.kinds for block in rule.match.blocks)
        self._require(has_kinds, "match", "it names no kind: list some under resources.kinds")
        for field, entry in survey.entries:
            self._entry(field, entry)
        for field, loop in survey.loops:
            self._require(loop.list, f"{field}.list", "it is missing: give the list to go through")
            depth = field.count("foreach[")
            limit = f"foreach is nested more than {MAX_FOREACH_DEPTH} deep"
            self._require(depth != MAX_FOREACH_DEPTH + 1, field, limit)
        self.expressions(survey)
        if generates:
            self._generate(rule.generate)
        else:
            self._mutate(rule.mutate)

    def match(self, field: str, match: schema.Match) -> None:
        before = len(self.faults)
        for path, text in paths.strings(schema.as_json(match)):
            with self._at(paths.spell((field, *path))):
                if has_variables(text):
                    raise PolicyError("a variable is not allowed here: use a precondition")
        if len(self.faults) > before:
            return
        for index, block in enumerate(match.blocks):
            group = f".any[{index}]" if match.any else f".all[{index}]" if match.all else ""
            place = f"{field}{group}.resources"
            for kind in block.resources.kinds:
                with self._at(f"{place}.kinds"):
                    KindSelector.parse(kind)
            with self._at(f"{place}.selector"):
                GlobSelector(block.resources.selector)
            with self._at(f"{place}.namespaceSelector"):
                GlobSelector(block.resources.namespace_selector)

    def expressions(self, survey: Survey) -> None:
        for field, condition in survey.conditions:
            message = f"{condition.operator!r} is not an operator, such as Equals or AnyIn"
            self._require(is_operator(condition.operator), f"{field}.operator", message)
        for field, value, names, place in survey.fragments:
            references = References(value, place)
            for path, text in paths.strings(value):
                with self._at(paths.spell((field, *path))):
                    self._variables(references.resolve(text, path), names)
        for field, text, names, _ in survey.queries:
            with self._at(field):
                self._variables(text, names)
                if "{{" not in text:
                    expressions.check(text)

    def _variables(self, text: str, names: frozenset[str]) -> None:
        known = names | self._given | {WHOLE_CONTEXT}
        for variable in templates.variables(templates.parse(text)):
            if (expression := variable.expression) is None:
                continue
            try:
                expressions.check(expression)
            except PolicyError as error:
                raise PolicyError(
                    f"{brief(variable.source)}: {error}; if it is meant as text, put \\ before it"
                ) from None
            # One known name will do: `a || ""` reads a field with an empty name, and is common.
            if (roots := set(expressions.root_names(expression))) and not roots & known:
                raise PolicyError(
                    f"{brief(variable.source)}: there is no variable {min(roots)!r} here, "
                    f"only {', '.join(sorted(names))}"
                )

    def _entry(self, field: str, entry: schema.Entry) -> None:
        sources = "configMap, apiCall, variable, imageRegistry or globalReference"
        self._require(len(entry.sources) == 1, field, f"give exactly one of {sources}")
        is_free = entry.name and entry.name not in request.NAMES
        self._require(is_free, f"{field}.name", "it is empty, or that of a built-in variable")
        if config_map := entry.config_map:
            self._require(config_map.name, f"{field}.configMap.name", "it is missing")
            namespace = config_map.namespace or self._home
            self._confine(f"{field}.configMap.namespace", namespace, "read ConfigMaps in")
        if call := entry.api_call:
            one = bool(call.url_path) != bool(call.service)
            self._require(one, f"{field}.apiCall", "give either urlPath or service")
            if call.url_path:
                with self._at(f"{field}.apiCall.urlPath"):
                    self._api_path(call.url_path)
        if entry.global_reference:
            with self._at(f"{field}.globalReference"):
                confinement.check_cluster_wide(self._home, "a global context entry")
        if entry.image_registry and (given := entry.image_registry.image_registry_credentials):
            literal = tuple(secret for secret in given.secrets if "{{" not in secret)
            with self._at(f"{field}.imageRegistry.imageRegistryCredentials"):
                credentials = schema.Credentials(providers=given.providers, secrets=literal)
                confinement.registry_credentials(self._home, credentials)

    def _api_path(self, url_path: str) -> None:
        known, variable, _ = url_path.partition("{{")
        if not variable or "?" in known:
            confinement.api_path(self._home, known)
        else:
            confinement.api_path(self._home, known[: known.rfind("/") + 1], whole=False)

    def _generate(self, generate: schema.Generate) -> None:
        if generate == schema.Generate():
            self.faults.append(("generate", "give data, clone, cloneList or foreach"))
            return
        alone = not (generate.foreach and generate.types)
        self._require(alone, "generate", "foreach cannot stand beside data, clone or cloneList")
        for field, pattern in generate.patterns.items():
            self._require(len(pattern.types) < 2, field, "give one of data, clone and cloneList")
            self._confine(f"{field}.namespace", pattern.namespace, "generate into")
            if "cloneList" in pattern.types:
                self._clone_list(field, pattern)
                continue
            self._require(pattern.kind, f"{field}.kind", "it is missing")
            self._require(pattern.name, f"{field}.name", "it is missing")
            if "clone" in pattern.types:
                self._require(pattern.clone.name, f"{field}.clone.name", "it is missing")
                self._confine(f"{field}.clone.namespace", pattern.clone.namespace, "clone from")
            elif pattern.data is not None:
                self._map(f"{field}.data", pattern.data)

    def _clone_list(self, field: str, pattern: schema.Pattern) -> None:
        sources = pattern.clone_list
        between = "it is missing, and cloneList copies from one namespace to another"
        self._require(pattern.namespace, f"{field}.namespace", between)
        field += ".cloneList"
        self._require(sources.namespace, f"{field}.namespace", between)
        self._confine(f"{field}.namespace", sources.namespace, "clone from")
        self._require(sources.kinds, f"{field}.kinds", "it is missing")
        for kind in sources.kinds:
            if _is_literal(kind):
                with self._at(f"{field}.kinds"):
                    KindSelector.parse(kind)
        if _is_literal(sources.selector):
            with self._at(f"{field}.selector"):
                source_selector(sources.selector)

    def _mutate(self, mutate: schema.Mutate) -> None:
        for index, target in enumerate(mutate.targets):
            field = f"mutate.targets[{index}]"
            self._require(target.kind, f"{field}.kind", "it is missing")
            if target.kind and _is_literal([target.api_version, target.kind]):
                with self._at(f"{field}.kind"):
                    KindSelector.join(target.api_version, target.kind)
            if _is_literal(target.selector):
                with self._at(f"{field}.selector"):
                    GlobSelector(target.selector)
        for field, patches in each_patch(mutate, "mutate"):
            if patches.patch_strategic_merge is not None:
                self._map(f"{field}.patchStrategicMerge", patches.patch_strategic_merge)
            elif patches.patches_json6902:
                with self._at(f"{field}.patchesJson6902"):
                    _check_json_patch(patches.patches_json6902, in_loop=patches is not mutate)
            else:
                self.faults.append((field, "give patchStrategicMerge, patchesJson6902 or foreach"))

    def _map(self, field: str, value: object) -> None:
        may_be_map = isinstance(value, dict) or (isinstance(value, str) and "{{" in value)
        self._require(may_be_map, field, "it must be a map")

    def _confine(self, field: str, namespace: str, action: str) -> None:
        if _is_literal(namespace):
            with self._at(field):
                confinement.check_namespace(self._home, namespace, action)

    def _require(self, condition: object, field: str, message: str) -> None:
        if not condition:
            self.faults.append((field, message))

    @contextmanager
    def _at(self, field: str) -> Iterator[None]:
        try:
            yield
        except PolicyError as error:
            # One fault for a field is enough. Its faults come close together, so look no further.
            if all(field != seen for seen, _ in self.faults[-20:]):
                self.faults.append((field, str(error)))


def _is_literal(value: object) -> bool:
    return not any("{{" in text or "$(" in text for _, text in paths.strings(value))


def _check_json_patch(text: str, *, in_loop: bool) -> None:
    try:
        operations = parse_operations(dry_text(text))
    except PolicyError:
        if has_variables(text):
            return  # a variable may stand for any part of it
        raise
    if not in_loop and any(PLACEHOLDER in str(operation["path"]) for operation in operations):
        raise PolicyError("a path may hold a variable only inside a foreach")
