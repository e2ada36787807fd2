"""Reading a tenant's YAML with libyaml, which is fast but overflows the C stack on deep nesting."""

import math

import yaml

LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # every scalar stays text

_DEEPEST = 100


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
