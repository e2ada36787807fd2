"""Live knowledge of a cluster's kinds and schemas, built on the library's public API alone.

It is public through its programs' flags only.
"""

from .fields import FieldError
from .registry import SchemaRegistry, Subscription
from .sync import CrdSync

__all__ = ["CrdSync", "FieldError", "SchemaRegistry", "Subscription"]
