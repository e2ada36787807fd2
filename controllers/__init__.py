"""`Controller`, the base of every worker pool, with predicates and helpers for `reconcile`."""

from ..machinery.owners import OwnershipError, controller_of, set_owner
from .conditions import get_condition, remove_condition, set_condition
from .controller import Controller
from .engine import Report
from .finalizers import add_finalizer, has_finalizer, remove_finalizer
from .predicates import (
    Predicate,
    all_of,
    annotations_changed,
    any_of,
    field_changed,
    generation_changed,
    has_labels,
    labels_changed,
)
from .request import Cause, Request, Requeue, TerminalError
from .sources import Source
from .upsert import Upserted, create_or_update

__all__ = [
    "Cause",
    "Controller",
    "OwnershipError",
    "Predicate",
    "Report",
    "Request",
    "Requeue",
    "Source",
    "TerminalError",
    "Upserted",
    "add_finalizer",
    "all_of",
    "annotations_changed",
    "any_of",
    "controller_of",
    "create_or_update",
    "field_changed",
    "generation_changed",
    "get_condition",
    "has_finalizer",
    "has_labels",
    "labels_changed",
    "remove_condition",
    "remove_finalizer",
    "set_condition",
    "set_owner",
]
