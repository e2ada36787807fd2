"""The flags of leader election."""

from typing import TYPE_CHECKING

from .flags import Flags
from .literals import parse_namespace

if TYPE_CHECKING:
    from ..manager import LeaderElection


class Election:
    """With a `lease`, the election is always on, under that name."""

    def __init__(self, flags: Flags, *, lease: str = "") -> None:
        self._lease = lease or flags.name
        self._elect = None
        if not lease:
            self._elect = flags.boolean(
                "leaderElection", False, f"Work only while holding the Lease {flags.name}."
            )
        self._namespace = flags.custom(
            "leaderElectionNamespace",
            "",
            "Where the Lease is. Without it, in the program's own namespace.",
            parse=parse_namespace,
        )
        self._retry_period = flags.duration(
            "leaderElectionRetryPeriod",
            2,
            "How often the Lease is renewed. A leader stops after 5 periods without a renewal, "
            "and is replaced after 6.",
            minimum=0.1,
        )

    def chosen(self, namespace: str, identity: str | None = None) -> "LeaderElection | None":
        """What the parsed flags ask for. `namespace` is the program's own."""
        if self._elect is not None and not self._elect.value:
            return None
        from ..manager import LeaderElection  # late: kapp-controller's sidecar has no client

        period = self._retry_period.value
        return LeaderElection(
            self._lease,
            namespace=self._namespace.value or namespace,
            identity=identity,
            retry_period=period,
            renew_deadline=5 * period,
            lease_duration=6 * period,
        )
