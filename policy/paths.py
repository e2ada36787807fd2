"""The strings of a JSON value, each with the path that leads to it. A key has its value's path."""

from collections.abc import Callable, Iterator
from typing import Any

Path = tuple[str | int, ...]


def strings(value: Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """Every string of a JSON value, map keys included."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield (*path, name), name
            yield from strings(item, (*path, name))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from strings(item, (*path, index))


def map_strings(value: Any, change: Callable[[str, Path], str], path: Path = ()) -> Any:
    """A copy in which each of `strings` is changed."""
    if isinstance(value, dict):
        return {
            change(name, (*path, name)): map_strings(item, change, (*path, name))
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [map_strings(item, change, (*path, index)) for index, item in enumerate(value)]
    return change(value, path) if isinstance(value, str) else value


def spell(path: Path) -> str:
    """`spec.containers[0].name`"""
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return "".join(steps).removeprefix(".")
