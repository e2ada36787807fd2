"""The short form of `make chaos`, and proof that each of its checks can fail."""

import subprocess
import sys
from pathlib import Path

import pytest

from kubeloop import Object

from . import checks


def test_three_replicas_recover_from_one_round_of_every_fault(control_plane):
    # It restarts a control plane of its own. The fixture has the servers installed beforehand.
    command = [sys.executable, Path(__file__).parent / "run.py", "--seed=1", "--duration=0"]
    run = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=280)
    print(run.stdout)
    assert run.returncode == 0
    assert run.stdout.endswith("PASSED\n")


def widget(observed=2):
    metadata = {"name": "w", "uid": "1", "generation": 2}
    spec, status = {"parts": 1, "text": "right"}, {"observedGeneration": observed}
    return Object({"metadata": metadata, "spec": spec, "status": status})


def child(name="w-0", text="right", owner="1"):
    metadata = {"name": name, "ownerReferences": [{"uid": owner}]}
    return Object({"metadata": metadata, "data": {"text": text}})


@pytest.mark.parametrize(
    "wrong", [[], [child(text="wrong")], [child(owner="0")], [child(), child("w-1")]]
)
def test_a_missing_changed_or_surplus_object_is_noticed(wrong):
    assert not checks.unfinished_work([widget()], [child()])
    assert checks.unfinished_work([widget()], wrong)
    assert checks.differences("cache", checks.fingerprints(wrong), checks.fingerprints([child()]))


def test_a_stale_status_is_noticed():
    assert checks.unfinished_work([widget(observed=1)], [child()])


def test_terms_that_overlap_are_noticed():
    assert not checks.overlaps(checks.terms(["a 1", "a 2", "b 3", "b 4"]))
    assert checks.overlaps(checks.terms(["a 1", "b 2", "a 3", "b 4"]))


@pytest.mark.parametrize(
    "leak", [{"threads": 17}, {"sockets": 10}, {"megabytes": 43}, {"blocks": 150_000}]
)
def test_a_leak_is_noticed(leak):
    flat = {"threads": 16, "sockets": 8, "megabytes": 40, "blocks": 140_000}
    assert not checks.growth([flat] * 3)
    assert checks.growth([flat, flat, flat | leak])
