"""What the controllers need to know about a rule, beyond what the engine says of it."""

import re
from dataclasses import dataclass

import msgspec

from ....policy import Policy, Rule
from .pairs import DELETE

_UNSTEADY = re.compile(r"oldObject|userInfo|serviceAccountName|time_|random\(|is_external_url")


@dataclass(frozen=True)
class Traits:
    cleans_up: bool
    """A deleted trigger takes its downstream with it."""
    reads_operation: bool
    steady: bool
    """Whether its preconditions hold depends on the trigger alone."""
    metadata_only: bool
    """It can run on a trigger's metadata, without managedFields."""
    reads_managed: bool
    needs_past: bool
    """It reads a state of the trigger that the server no longer has."""

    @classmethod
    def of(cls, policy: Policy, rule: Rule) -> "Traits":
        text = _text(rule.manifest)
        context, conditions = rule.manifest.get("context") or [], rule.manifest.get("preconditions")
        steady = not conditions or (
            all("variable" in entry for entry in context)
            and not _UNSTEADY.search(_text([context, conditions]))
        )
        match = rule.spec.match
        open_blocks = [not block.resources.operations for block in match.blocks]
        hears_deletion = any(open_blocks) if match.any else all(open_blocks)
        follows = rule.synchronize and policy.admission and DELETE not in rule.operations
        return cls(
            cleans_up=follows and hears_deletion,
            reads_operation=bool(rule.operations) or "operation" in text,
            steady=steady,
            metadata_only=rule.needs_only_metadata and "managedFields" not in text,
            reads_managed="managedFields" in text,
            needs_past=DELETE in rule.operations
            or "oldObject" in text
            or (rule.synchronize and not steady),
        )


def _text(fragment: object) -> str:
    return msgspec.json.encode(fragment).decode()
