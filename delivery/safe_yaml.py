"""YAML that holds a tenant's text: reading it, and writing it for a program.

libyaml is fast, but overflows the C stack on deep nesting. So what it is to load is vetted first.
"""

import math
import re

import msgspec
import yaml

LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # every scalar stays text

_DEEPEST = 100
# JSON allows these in a string. YAML refuses them, or takes them for line breaks.
_NOT_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def vetted(text: str | bytes, *, most_aliases: float = math.inf) -> str | bytes:
    """Return `text` if LOADER may read it, or raise YAMLError."""
    depth = aliases = 0
    for event in yaml.parse(text, LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        aliases += isinstance(event, yaml.AliasEvent)
        if depth > _DEEPEST or aliases > most_aliases:
            raise yaml.YAMLError("it is nested too deeply, or has too many aliases")
    return text


def to_yaml(value: object) -> bytes:
    """One line of JSON that YAML parsers read alike. Dumping real YAML costs 100 times as much."""
    text = msgspec.json.encode(value).decode()
    return _NOT_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode() + b"\n"
