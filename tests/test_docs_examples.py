"""Every Python example in docs/ runs, given only the names that docs/guide.md lists.

Its `test_` functions are called with their fixtures, and its controllers are run by a manager.
"""

import inspect
import logging
import re
import runpy
from pathlib import Path

import pytest
import yaml
from otlp_collectors import http_collector
from prometheus_client import CollectorRegistry

import kubeloop
from kubeloop import Controller, Manager, Stop
from kubeloop.testing import ControlPlane, eventually, running

ROOT = Path(__file__).resolve().parents[1]
README = runpy.run_path(str(ROOT / "examples" / "widgets.py"))


def examples():
    for page in sorted(ROOT.glob("docs/*.md")):
        if page.name != "tutorial.md":  # which edits a scaffold: see cmd/test_new.py
            text = page.read_text()
            for block in re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
                line = text.count("\n", 0, block.start(1))
                yield pytest.param(page, "\n" * line + block[1], id=f"{page.name}:{line + 1}")


def manifest(api_version, kind, name, labels=None, **fields):
    metadata = {"namespace": "default", "name": name, "labels": labels}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


@pytest.fixture(scope="module")
def control_plane():
    """Not the shared one, since the examples watch every namespace and write to `default`."""
    crd = yaml.safe_load((ROOT / "examples" / "widgets.yaml").read_text())
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    crd["spec"]["versions"][0].update(
        schema={"openAPIV3Schema": anything}, subresources={"status": {}}
    )
    with ControlPlane() as plane, plane.client() as client:
        plane.install_crds(crd)
        client.apply(manifest(*README["WIDGET"], "a", spec={"size": 3, "secretName": "tls"}))
        client.apply(manifest("v1", "Secret", "tls"))
        client.apply(manifest("v1", "ConfigMap", "counter", data={"n": "0"}))
        for number in range(11):
            client.apply(manifest("v1", "ConfigMap", f"red-{number}", {"team": "red"}))
        yield plane


@pytest.fixture
def given(kube_client):
    page = (ROOT / "docs" / "guide.md").read_text()
    table = page.partition("take these names as given")[2].partition("\n## ")[0]
    names = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|([^|]+)", table, re.MULTILINE)))
    known = {
        **{name: getattr(kubeloop, name) for name in kubeloop.__all__},
        **README,
        "client": kube_client,
        "manager": Manager(kube_client),
        "widget": kube_client.get(README["WIDGET"], "default/a"),
    }
    return {name: known[name] for name in names}


@pytest.fixture
def surroundings(control_plane, monkeypatch):
    """Our cluster and collector, logging that is put back, and a manager that ends by itself."""
    run = Manager.run

    def run_briefly(manager, stop=None):
        if stop is None:
            stop = Stop()
            manager.add(type("Stopper", (), {"run": lambda *_: stop.set()})())
        run(manager, stop)

    monkeypatch.setattr(Manager, "run", run_briefly)
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("KUBECONFIG", str(control_plane.kubeconfig))
    monkeypatch.setattr(logging.root, "handlers", list(logging.root.handlers))
    level = logging.root.level
    with http_collector([]) as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector["endpoint"])
        yield
    logging.root.setLevel(level)


def reconcile_once(make, control_plane):
    with control_plane.client(registry=CollectorRegistry()) as client:
        manager = Manager(client)
        manager.add(controller := make(manager))

        def count(result):
            labels = {"controller": controller.name, "result": result}
            return manager.registry.get_sample_value("controller_runtime_reconcile_total", labels)

        with running(manager):
            eventually(lambda: count("success") or count("requeue_after") or count("error"))
        assert not count("error")


@pytest.mark.parametrize(("page", "source"), list(examples()))
def test_the_example_runs(page, source, given, surroundings, control_plane, request, caplog):
    names = {**given, "__name__": "example"}
    on_free_ports = re.sub(r'":\d+"', '"127.0.0.1:0"', source)
    exec(compile(on_free_ports, str(page), "exec"), names)

    for name, value in names.items():
        if name.startswith("test_"):
            value(*map(request.getfixturevalue, inspect.signature(value).parameters))
        elif is_a_new_controller(value) and "manager" in inspect.signature(value).parameters:
            reconcile_once(value, control_plane)
    assert [record for record in caplog.records if record.levelno >= logging.ERROR] == []


def is_a_new_controller(value):
    is_controller = isinstance(value, type) and issubclass(value, Controller)
    return is_controller and value.__module__ == "example"
