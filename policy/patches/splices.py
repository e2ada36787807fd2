"""Keeps foreign text in a JSON patch where its variable stands.

Variables go into a patch before it is parsed, so a quote or a line break in one could add an
operation or a field. The patch is therefore parsed twice, once with a marker in place of such
text, and the two may differ only at the markers.
"""

import re
import secrets
from collections.abc import Sequence
from typing import Any

from .. import globs
from ..errors import LimitExceeded, PolicyError
from ..yaml_reader import parse_yaml
from .json_patches import parse_text

_HARMLESS = re.compile(r"(?:\w[\w./~-]*)?")
_UNGUESSABLE = secrets.token_hex(8)
_ANY_VALUE, _ANY_TEXT = f"value{_UNGUESSABLE}", f"text{_UNGUESSABLE}"


def splice(pieces: Sequence[tuple[str, bool]]) -> str:
    """The text of a patch, from its pieces and whether each is foreign. Raises PolicyError."""
    text = "".join(piece for piece, _ in pieces)
    marked = [""]
    for number, (piece, is_foreign) in enumerate(pieces):
        if is_foreign and not _HARMLESS.fullmatch(piece):
            marker = _ANY_TEXT if marked[-1].endswith(("'", '"')) else _ANY_VALUE
            marked.append(f"{marker}{number}_")  # numbered, since two may be keys of one map
        elif piece:
            marked.append(piece)
    if (outline := "".join(marked)) != text and not _keeps_to(outline, parse_text(text)):
        raise PolicyError(
            "the value of a variable would change the patch around it: "
            "set such text with patchStrategicMerge"
        )
    return text


def _keeps_to(outline: str, operations: Any) -> bool:
    try:
        return _fits(parse_yaml(outline), operations)  # in JSON a bare marker is no value
    except LimitExceeded:
        raise
    except PolicyError:
        return False


def _fits(outline: Any, value: Any) -> bool:
    if _is_any_value(outline):
        return True
    if isinstance(outline, dict):
        return isinstance(value, dict) and _all_fit([*outline.items()], [*value.items()])
    if isinstance(outline, list | tuple):
        is_any_list = len(outline) == 1 and _is_any_value(outline[0])  # [{{ join(',', x) }}]
        return isinstance(value, list | tuple) and (is_any_list or _all_fit(outline, value))
    if isinstance(outline, str) and _UNGUESSABLE in outline:
        glob = re.sub(rf" *(?:{_ANY_VALUE}|{_ANY_TEXT})[0-9]+_ *", "*", outline)
        return isinstance(value, str) and globs.matches(glob, value)
    return bool(outline == value)


def _all_fit(outlines: Sequence[Any], values: Sequence[Any]) -> bool:
    return len(outlines) == len(values) and all(map(_fits, outlines, values))


def _is_any_value(outline: Any) -> bool:
    return isinstance(outline, str) and bool(re.fullmatch(rf"{_ANY_VALUE}[0-9]+_", outline))
