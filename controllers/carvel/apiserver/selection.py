"""Which objects a list, a watch or a deletecollection is about."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from ....machinery import FieldSelector, LabelSelector, SelectorError, is_dns_subdomain
from .refusals import Refusal
from .resources import Json, Resource


@dataclass(frozen=True)
class Selection:
    """Storage applies `labels`. It knows other names and namespaces, so `fields` are ours."""

    labels: str = ""
    fields: FieldSelector = field(default_factory=FieldSelector)

    @classmethod
    def parse(cls, resource: Resource, query: Mapping[str, str], name: str = "") -> Self:
        """A `name` counts as one more term of the field selector."""
        named = FieldSelector.parse({"metadata.name": name} if name else {})
        try:
            labels = LabelSelector.parse(query.get("labelSelector", ""))
            given = FieldSelector.parse(query.get("fieldSelector", ""))
        except SelectorError as error:
            raise Refusal(400, str(error)) from None
        for path, _, _ in given.terms:
            if path not in resource.selectable_fields:
                known = f"{resource.plural} have {', '.join(resource.selectable_fields)}"
                raise Refusal(400, f"field label not supported: {path}. {known}.")
        return cls(str(labels), FieldSelector.parse(f"{named},{given}"))

    @property
    def name(self) -> str:
        """The one name that can match, or "" if there may be many."""
        terms = self.fields.terms
        return next(
            (value for path, equal, value in terms if path == "metadata.name" and equal), ""
        )

    def stored_fields(self, resource: Resource) -> str:
        """A field selector with which storage can leave out some of what `matches` would."""
        name = resource.stored_name(self.name)
        return f"metadata.name={name}" if is_dns_subdomain(name) else ""

    def matches(self, obj: Json) -> bool:
        return self.fields.matches(obj)
