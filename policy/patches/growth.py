"""A bound on what one patch may multiply."""

from ..json_data import Allowance
from ..limits import MAX_PATCH_GROWTH


class Growth(Allowance):
    def __init__(self) -> None:
        refusal = f"the patch would copy or compare more than {MAX_PATCH_GROWTH} bytes"
        super().__init__(MAX_PATCH_GROWTH, refusal)
