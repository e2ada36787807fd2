"""Which objects a list, a watch or a deletecollection is about."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from ....machinery import LabelSelector, SelectorError
from .refusals import Refusal
from .resources import Json, Resource, at
from .validation import is_subdomain

_TERM = re.compile(r"([^=!,\\]+)(!=|==|=)((?:[^\\,=]|\\[\\,=])*)")


class Term(NamedTuple):
    field: str
    equal: bool
    value: str


@dataclass(frozen=True)
class Selection:
    """Storage applies `labels`. It knows other names and namespaces, so `terms` are ours."""

    labels: str = ""
    terms: tuple[Term, ...] = ()

    @classmethod
    def parse(cls, resource: Resource, query: Mapping[str, str]) -> Self:
        try:
            labels = str(LabelSelector.parse(query.get("labelSelector", "")))
        except SelectorError as error:
            raise Refusal(400, str(error)) from None
        texts = re.findall(r"(?:[^\\,]|\\.|\\$)+", query.get("fieldSelector", ""))
        return cls(labels, tuple(_term(resource, text) for text in texts))

    @property
    def name(self) -> str:
        """The one name that can match, or "" if there may be many."""
        return next((t.value for t in self.terms if t.field == "metadata.name" and t.equal), "")

    def stored_fields(self, resource: Resource) -> str:
        """A field selector with which storage can leave out some of what `matches` would."""
        name = resource.stored_name(self.name)
        return f"metadata.name={name}" if is_subdomain(name) else ""

    def matches(self, obj: Json) -> bool:
        return all(((at(obj, t.field) or "") == t.value) == t.equal for t in self.terms)


def _term(resource: Resource, text: str) -> Term:
    match = _TERM.fullmatch(text)
    if match is None:
        raise Refusal(400, f"invalid field selector {text!r}: write field=value or field!=value")
    field, sign, value = match.groups()
    if field not in resource.selectable_fields:
        known = ", ".join(resource.selectable_fields)
        raise Refusal(400, f"field label not supported: {field}. {resource.plural} have {known}.")
    return Term(field, sign != "!=", re.sub(r"\\(.)", r"\1", value))
