"""The App controller."""

from .controller import FINALIZER, Apps

__all__ = ["FINALIZER", "Apps"]
