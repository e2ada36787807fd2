"""What is asked for, what is made of it, and how that is printed."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from ... import program

Json = dict[str, Any]


@dataclass(frozen=True)
class Install:
    name: str  # of the command, and of most objects
    namespace: str
    image: str  # empty for the local one

    @staticmethod
    def local_image() -> str:
        return f"kubeloop:{program.version().replace('+', '-')}"  # a tag cannot have a plus

    @property
    def labels(self) -> dict[str, str]:
        return {"app.kubernetes.io/name": self.name}

    def cluster_object(self, api_version: str, kind: str, name: str = "", **fields: Any) -> Json:
        metadata = {"name": name or self.name, "labels": self.labels}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}

    def object(self, api_version: str, kind: str, name: str = "", **fields: Any) -> Json:
        made = self.cluster_object(api_version, kind, name, **fields)
        made["metadata"]["namespace"] = self.namespace
        return made


@dataclass(frozen=True)
class Bundle:
    install: Install
    objects: Sequence[Json]
    crds: Sequence[Json] = ()
    note: str = ""  # what to know before applying it
    further_namespaces: Sequence[str] = ()


def render(bundle: Bundle, *, crds: bool, namespaces: bool) -> str:
    install = bundle.install
    heading = f"{install.name} {program.version()}, from `kubeloop manifests`.\n{bundle.note}"
    names = dict.fromkeys((install.namespace, *bundle.further_namespaces) if namespaces else ())
    objects = [
        *map(_namespace, names),
        *(bundle.crds if crds else ()),
        *bundle.objects,
    ]
    comment = textwrap.indent(heading.strip(), "# ")
    return "".join([f"{comment}\n", *(f"---\n{to_yaml(one)}" for one in objects)])


def _namespace(name: str) -> Json:
    """With no labels, since it may exist and hold other things."""
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}


def to_yaml(document: Json) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=100)


class _Dumper(yaml.SafeDumper):
    """For people who will read and edit it: no anchors, and short lists on one line."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        short = all(isinstance(item, str) for item in data) and len(", ".join(data)) <= 72
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=short)

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = "|" if "\n" in data else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style=style)


_Dumper.add_representer(list, _Dumper.represent_list)
_Dumper.add_representer(str, _Dumper.represent_str)
