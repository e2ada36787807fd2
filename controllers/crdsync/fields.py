"""What is wrong with one field of an object. It names the field and never quotes its value."""

import json
import re
from dataclasses import dataclass
from typing import Literal

Path = tuple[str | int, ...]
Fault = Literal["unknown", "type", "required", "value", "unchecked"]

_PLAIN = re.compile(r"[\w$-]{1,100}", re.ASCII)


@dataclass(frozen=True, slots=True)
class FieldError:
    """`path` holds map keys and list indexes. `unchecked`: the object could not be validated."""

    path: Path
    fault: Fault
    message: str

    @property
    def field(self) -> str:
        """The path as text: `spec.ports[0].name`, `metadata.labels["example.com/tier"]`."""
        return "".join(map(_step, self.path)).removeprefix(".")

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.path else self.message


def _step(step: str | int) -> str:
    if not isinstance(step, str):
        return f"[{step}]"
    return f".{step}" if _PLAIN.fullmatch(step) else f"[{json.dumps(step[:320])}]"
