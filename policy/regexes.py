"""The engine's guarded regular expressions, for others who run a tenant's pattern."""

from .expressions import Environment, search


def regex_matches(pattern: str, text: str) -> bool:
    """Whether a pattern in Go's syntax matches anywhere in `text`. Raises PolicyError."""
    data = {"pattern": pattern, "text": text}
    return bool(search("regex_match(pattern, text)", data, Environment()))
