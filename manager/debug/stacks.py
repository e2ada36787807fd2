"""Where each thread is. Only code locations are read: no variable, and no line of source."""

import gc
import sys
import threading
from types import FrameType
from typing import NamedTuple

_MAX_FRAMES = 200


class Frame(NamedTuple):
    function: str  # with its module
    file: str
    line: int


Stack = tuple[Frame, ...]
"""Innermost first."""


def current_frames() -> dict[int, FrameType]:
    if sys.version_info >= (3, 11, 9) or not gc.isenabled():
        return sys._current_frames()
    gc.disable()  # these versions can deadlock if a collection begins inside the call
    try:
        return sys._current_frames()
    finally:
        gc.enable()


def stack_of(frame: FrameType | None) -> Stack:
    frames: list[Frame] = []
    while frame is not None and len(frames) < _MAX_FRAMES:
        code, module = frame.f_code, frame.f_globals.get("__name__", "?")
        frames.append(Frame(f"{module}.{code.co_qualname}", code.co_filename, frame.f_lineno or 0))
        frame = frame.f_back
    return tuple(frames)


def grouped() -> dict[Stack, list[str]]:
    """The names of the threads at each place, so that a pool of idle workers is one entry."""
    names = {thread.ident: thread.name for thread in threading.enumerate()}
    frames = current_frames()
    del frames[threading.get_ident()]  # it is only writing this answer
    groups: dict[Stack, list[str]] = {}
    for name, ident in sorted((names.get(ident, f"thread-{ident}"), ident) for ident in frames):
        groups.setdefault(stack_of(frames[ident]), []).append(name)
    return groups


def as_text(groups: dict[Stack, list[str]]) -> str:
    return "\n".join(
        f"{', '.join(names)}:\n" + "".join(f"    {f.function}  {f.file}:{f.line}\n" for f in stack)
        for stack, names in groups.items()
    )
