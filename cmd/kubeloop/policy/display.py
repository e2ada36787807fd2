"""Objects as YAML that Kubernetes reads back the same, and their differences."""

import difflib
from typing import Any

import yaml

from ....policy.yaml_reader import needs_quotes


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _string(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    # Go reads more words as booleans and numbers than PyYAML knows to quote.
    style = "|" if "\n" in text else "'" if needs_quotes(text) else None
    if not set(text).isdisjoint("\x85\u2028\u2029"):
        style = '"'  # YAML takes these for line breaks, unless they are escaped
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _string)


def as_yaml(obj: Any) -> str:
    return yaml.dump(obj, Dumper=_Dumper, allow_unicode=True, width=2**20)


def diff(old: Any, new: Any, old_name: str, new_name: str) -> str:
    before, after = (as_yaml(obj).splitlines(keepends=True) for obj in (old, new))
    return "".join(difflib.unified_diff(before, after, old_name, new_name))
