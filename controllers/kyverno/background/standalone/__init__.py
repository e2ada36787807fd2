"""The watches that stand in for Kyverno's admission webhook."""

from .watches import Watches

__all__ = ["Watches"]
