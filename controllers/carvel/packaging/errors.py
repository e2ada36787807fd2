"""The one error of this package."""

from collections.abc import Sequence

from ....machinery import KubeloopError

_MOST_FAULTS = 20


class PackagingError(KubeloopError):
    """What is wrong with an install or a repository, in the words that go into its status."""


def refuse(faults: Sequence[str]) -> None:
    """Raise one error for all the `faults`, if there are any, so that one edit can fix them."""
    if faults:
        rest = len(faults) - _MOST_FAULTS
        more = [f"... and {rest} more"] if rest > 0 else []
        raise PackagingError("\n".join([*faults[:_MOST_FAULTS], *more]))
