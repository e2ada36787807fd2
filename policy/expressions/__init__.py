"""JMESPath as Kyverno has it: its rule for missing keys, and its added functions."""

from ..errors import UnknownKey
from .environment import Environment
from .interpreter import search
from .syntax import check, root_names

__all__ = ["Environment", "UnknownKey", "check", "root_names", "search"]
