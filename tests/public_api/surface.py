"""All that users may rely on today, as facts: a name, and its shape where it has one."""

import ast
import importlib
import inspect
import re
import socket
from types import SimpleNamespace
from typing import Protocol

from kubernetes.client import Configuration
from prometheus_client import CollectorRegistry

import kubeloop
from kubeloop.controllers.carvel import metrics as carvel_metrics
from kubeloop.controllers.carvel.apiserver import discovery, handler
from kubeloop.manager.debug.route import debug_route
from kubeloop.testing import plugin

from . import ROOT, SETUP
from .commands import commands
from .names import packages
from .promises import NO_EFFECT


def facts():
    return dict(sorted([*_names(), *_extras(), *_fixtures(), *_flags(), *_routes(), *_metrics()]))


def _names():
    loadable = (name for name in kubeloop.__all__ if hasattr(kubeloop, name))
    yield from ((f"python kubeloop.{name}", "") for name in loadable)
    for package, names in packages().items():
        for name in names:
            path = f"python {package.__name__}.{name.name}"
            yield path, name.parameters or ""
            if name.what == "class":
                yield from _class(path, name, getattr(package, name.name))
                yield from _members(path, name, names)


def _class(path, name, cls):
    yield from ((f"{path} is a {base.__name__}", "") for base in name.bases)
    if getattr(cls, "__parameters__", ()):
        yield f"{path} is generic", ""
    # For these two, one more member breaks programs as well.
    if hasattr(cls, "_fields"):
        yield f"{path} unpacks as", ", ".join(cls._fields)
    if Protocol in cls.__bases__:
        yield f"{path} must define", ", ".join(sorted(m.name for m in name.members if m.stub))


def _members(path, name, siblings):
    inherited = {
        (member.name, member.parameters)
        for other in siblings
        if other.name in (base.__name__ for base in name.bases)
        for member in other.members
    }
    for member in name.members:
        if (member.name, member.parameters) not in inherited:
            yield f"{path}.{member.name}", member.parameters or ""
            if member.on_class:
                yield f"{path}.{member.name} needs no instance", ""


def _extras():
    return [(f"extra {name}", "") for name in SETUP["options.extras_require"] if name != "dev"]


def _fixtures():
    """From the source, since pytest keeps what a fixture was declared with private."""
    for node in ast.parse(inspect.getsource(plugin)).body:
        for decorator in getattr(node, "decorator_list", ()):
            if ast.unparse(decorator).startswith("pytest.fixture"):
                given = {each.arg: each.value.value for each in getattr(decorator, "keywords", ())}
                if not (name := given.get("name", node.name)).startswith("_"):
                    yield f"fixture {name}", f"{given.get('scope', 'function')} scope"


def _flags():
    for command in commands():
        yield f"command {command.name}", ""
        for listed in re.findall(r"^[A-Z]+ is one of (.+)\.$", command.description, re.MULTILINE):
            yield from ((f"command {command.name} {word}", "") for word in listed.split(", "))
        for flag in command.flags:
            path, choices = f"flag {command.name} {flag.name}", flag.takes.split("|")
            shape = "choice" if choices[1:] else flag.takes or "bool"
            if flag.default:
                shape += f", default {flag.default}"
            yield path, shape + NO_EFFECT if flag.help.startswith("Has no effect.") else shape
            yield from ((f"{path}={choice}", "") for choice in choices if choices[1:])
            if flag.help.endswith("May be repeated."):
                yield f"{path} may be repeated", ""


def _routes():
    yield from ((f"route manager {path}", "") for path in _manager_paths())
    for program in (ROOT / "cmd").rglob("*.py"):
        for probe, check in re.findall(
            r'add_(ready|health)_check\(\s*"(.+?)"', program.read_text()
        ):
            yield f"route {program.parent.name.replace('_', '-')} /{probe}z/{check}", ""
    paths = [*handler._HEALTH, *discovery.Documents()._by_path, discovery._OPENAPI_DOCUMENT]
    for resource in discovery._DISCOVERY[discovery.API_PATH]["resources"]:
        paths += [f"{discovery.API_PATH}/{resource['name']} {verb}" for verb in resource["verbs"]]
    yield from ((f"route package-api {path}", "") for path in paths)


def _manager_paths():
    with socket.create_server(("127.0.0.1", 0)) as unused:  # the manager is never run
        configuration = Configuration(host=f"http://127.0.0.1:{unused.getsockname()[1]}")
        with kubeloop.Client(configuration, registry=CollectorRegistry()) as client:
            endpoints = kubeloop.Manager(client, leader_election="api")._endpoints
            if endpoints._metrics(SimpleNamespace(path="/metrics", headers={})):
                yield "/metrics"
    for probe in (endpoints.liveness, endpoints.readiness):
        yield f"/{probe._name}"
        yield from (f"/{probe._name}/{check}" for check in probe._checks)
    yield from (path or "/" for path in debug_route(dict, "127.0.0.1")._pages)


def _metrics():
    registry = CollectorRegistry()
    carvel_metrics.Metrics(registry)
    for family in (*registry.collect(), *_declared_families()):
        name, kind = family[:2] if isinstance(family, tuple) else (family.name, family.type)
        total = name.removesuffix("_total") + "_total"
        yield f"metric {total if kind == 'counter' else name}", kind


def _declared_families():
    """Each is a constant of the module that counts it."""
    for folder in ("client", "cmd", "controllers", "delivery", "informers", "manager", "workqueue"):
        for path in (ROOT / folder).rglob("*.py"):
            if "Family(" in path.read_text():
                parts = path.relative_to(ROOT).with_suffix("").parts
                name = ".".join(("kubeloop", *parts)).removesuffix(".__init__")
                values = vars(importlib.import_module(name)).values()
                yield from (value for value in values if type(value).__name__ == "Family")
