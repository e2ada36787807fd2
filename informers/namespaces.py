"""Namespaces that come and go while caches run."""

import threading
from collections.abc import Callable, Iterable, Iterator

from ..machinery.names import is_dns_label

Follower = Callable[[frozenset[str]], None]


def checked(names: Iterable[str]) -> frozenset[str]:
    found = frozenset([names] if isinstance(names, str) else names)
    for name in found:
        if not isinstance(name, str) or not is_dns_label(name):
            raise ValueError(
                f"{name!r} is not a namespace's name: use up to 63 lower-case letters, digits "
                "and '-'. For several namespaces, pass a list."
            )
    return found


class NamespaceSet:
    """Pass one as `namespace=` to any number of informers, and they follow its changes.

    Each namespace has its own watch, so it needs only that namespace's RBAC and disturbs no other.
    The objects of one that leaves reach delete handlers with `final_state_unknown` set, though
    they may still exist.
    """

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._lock = threading.RLock()  # serialises changes, so followers hear of them in order
        self._names = checked(names)
        self._followers: dict[Follower, Follower] = {}  # each with its advance warning

    def add(self, name: str) -> None:
        """Start watching a namespace. Listers asked about it wait for its first list."""
        with self._lock:
            self._announce(self._names | checked(name))

    def discard(self, name: str) -> None:
        """Stop watching a namespace, and drop its objects."""
        with self._lock:
            self._announce(self._names - {name})

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._names))

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __repr__(self) -> str:
        return f"NamespaceSet({list(self)})"

    def _announce(self, names: frozenset[str]) -> None:
        # All are warned before any acts, or a parent could be listed while the cache of its
        # children still passed for empty.
        followers, changing = dict(self._followers), names ^ self._names
        self._names = names
        for warn in followers.values():
            warn(changing)
        for follower in followers:
            follower(names)

    def _follow(self, follower: Follower, warn: Follower = lambda changing: None) -> None:
        with self._lock:
            self._followers[follower] = warn
            follower(self._names)

    def _unfollow(self, follower: Follower) -> None:
        with self._lock:
            self._followers.pop(follower, None)
