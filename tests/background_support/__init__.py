"""What the tests of Kyverno's programs share."""

from .chart import CHART, grant_as_the_chart
from .discovery import break_api
from .program import LEASE, PATIENCE, Program
from .rbac import allow, grant
from .world import (
    CLUSTER_POLICY,
    CONFIG_MAP,
    NAME,
    NAMESPACE,
    POLICY,
    PREFIX,
    QUOTA,
    SECRET,
    World,
)

__all__ = [
    "CHART",
    "CLUSTER_POLICY",
    "CONFIG_MAP",
    "LEASE",
    "NAME",
    "NAMESPACE",
    "PATIENCE",
    "POLICY",
    "PREFIX",
    "QUOTA",
    "SECRET",
    "Program",
    "World",
    "allow",
    "break_api",
    "grant",
    "grant_as_the_chart",
]
