"""Why a rule cannot run, as its policy's status, Events and metrics tell it."""

from collections.abc import Callable
from typing import NamedTuple

from .failures import FORESEEN, is_passing, refusal


class Finding(NamedTuple):
    rule: str
    reason: str  # for the metric
    message: str

    def __str__(self) -> str:
        return f"rule {self.rule}: {self.message}" if self.rule else self.message


def obstacle_to(rule: str, step: Callable[[], None]) -> Finding | None:
    """Take the step. If it is refused, that holds up only its own rule."""
    try:
        step()
    except (*FORESEEN, TimeoutError) as error:
        if is_passing(error) and not isinstance(error, TimeoutError):
            raise
        return Finding(rule, refusal(error) or "invalid", str(error))
    return None
