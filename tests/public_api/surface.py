"""All that users may rely on today, as facts: a name, and its shape where it has one."""

import importlib
import socket
from types import SimpleNamespace

from kubernetes.client import Configuration
from prometheus_client import CollectorRegistry

import kubeloop
from kubeloop.controllers.carvel import metrics as carvel_metrics
from kubeloop.controllers.carvel.apiserver import discovery, handler
from kubeloop.manager.debug.route import debug_route
from kubeloop.testing import plugin

from . import ROOT
from .commands import commands
from .names import packages


def facts():
    return dict(sorted([*_names(), *_fixtures(), *_flags(), *_routes(), *_metrics()]))


def _names():
    yield from ((f"python kubeloop.{name}", "") for name in kubeloop.__all__)
    for package, names in packages().items():
        for name in names:
            path = f"python {package.__name__}.{name.name}"
            yield path, name.parameters or ""
            yield from ((f"{path} is a {base.__name__}", "") for base in name.bases)
            inherited = {
                (member.name, member.parameters)
                for other in names
                if other.name in (base.__name__ for base in name.bases)
                for member in other.members
            }
            for member in name.members:
                if (member.name, member.parameters) not in inherited:
                    yield f"{path}.{member.name}", member.parameters or ""


def _fixtures():
    for name, value in vars(plugin).items():
        wrapped = getattr(value, "__wrapped__", None)
        if getattr(wrapped, "__module__", None) == plugin.__name__ and not name.startswith("_"):
            yield f"fixture {name}", ""


def _flags():
    for command in commands():
        yield f"command {command.name}", ""
        for flag in command.flags:
            path, choices = f"flag {command.name} {flag.name}", flag.takes.split("|")
            takes = "choice" if choices[1:] else flag.takes or "bool"
            yield path, f"{takes}, default {flag.default}" if flag.default else takes
            yield from ((f"{path}={choice}", "") for choice in choices if choices[1:])


def _routes():
    yield from ((f"route manager {path}", "") for path in _manager_paths())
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
