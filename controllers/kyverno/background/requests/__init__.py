"""UpdateRequests: how Kyverno's admission controller hands over its work."""

from .controller import UpdateRequests

__all__ = ["UpdateRequests"]
