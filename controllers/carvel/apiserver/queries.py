"""Reading the parameters of a request's URL."""

from collections.abc import Mapping


def only(query: Mapping[str, str], *names: str) -> dict[str, str]:
    """Those of the `names` that have a value, to pass on to storage."""
    return {name: query[name] for name in names if query.get(name)}


def is_true(query: Mapping[str, str], name: str) -> bool:
    """As kube-apiserver reads a flag: whatever is given is true, but for two spellings."""
    return query.get(name, "0").lower() not in ("0", "false")
