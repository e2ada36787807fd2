"""What kind of thing an object is, and which one."""

from typing import NamedTuple


class Kind(NamedTuple):
    """A type of object as a manifest names it: `Kind("apps/v1", "Deployment")`."""

    api_version: str
    kind: str

    @property
    def group(self) -> str:
        """The API group; `""` for the core group."""
        return self.api_version.rpartition("/")[0]

    @property
    def version(self) -> str:
        """The version without its group."""
        return self.api_version.rpartition("/")[2]

    def __str__(self) -> str:
        return f"{self.api_version} {self.kind}"


class Key(NamedTuple):
    """One object among those of its kind. The namespace is `""` at cluster scope."""

    namespace: str
    name: str

    @classmethod
    def parse(cls, text: str) -> "Key":
        """Read `namespace/name` or `name`. Raises ValueError for anything else."""
        namespace, _, name = text.rpartition("/")
        if not name or "/" in namespace:
            raise ValueError(f"{text!r} is not a key: write namespace/name, or name alone")
        return cls(namespace, name)

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


def as_key(key: Key | str) -> Key:
    """Let callers spell a key either way."""
    if isinstance(key, Key):
        return key
    if isinstance(key, str):
        return Key.parse(key)
    raise TypeError(f"expected a Key or a 'namespace/name' string, not {type(key).__name__}")


def require_kind(kind: object) -> None:
    if not isinstance(kind, Kind):
        raise TypeError(f"expected a Kind such as Kind('v1', 'ConfigMap'), not {kind!r}")


def group_kind(kind: Kind) -> tuple[str, str]:
    """What stays the same across the versions of a kind."""
    return kind.group, kind.kind
