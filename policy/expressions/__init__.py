"""JMESPath as Kyverno has it: its rule for missing keys, and its added functions."""

from .environment import Environment
from .interpreter import search
from .regexes import regex_matches
from .syntax import check, root_names

__all__ = ["Environment", "check", "regex_matches", "root_names", "search"]
