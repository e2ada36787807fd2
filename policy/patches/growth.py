"""A bound on what one patch may multiply."""

from typing import Any

from ..documents import size_of
from ..errors import LimitExceeded
from ..limits import MAX_PATCH_GROWTH


class Growth:
    def __init__(self) -> None:
        self._room = MAX_PATCH_GROWTH

    def add(self, value: Any, *, copies: int = 1) -> None:
        """Call this before making the copies."""
        if copies > 0:
            self._room -= copies * size_of(value, self._room)
        if self._room < 0:
            raise LimitExceeded(
                f"the patch would copy or compare more than {MAX_PATCH_GROWTH} bytes"
            )
