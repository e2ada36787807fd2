"""Both Kyverno programs and their shared set-up, as processes, under their own RBAC."""

import contextlib
import io
import json
import re
import socket
from pathlib import Path

import pytest
import trustme
import yaml
from background_support import CLUSTER_POLICY, CONFIG_MAP, LEASE, NAMESPACE, grant
from builders import manifest
from http_support import get
from otlp_collectors import http_collector

from kubeloop.cmd import gr_cleanup, kubeloop, program, webhook_cleaner
from kubeloop.controllers.kyverno import crds
from kubeloop.controllers.kyverno.gr_cleanup import GENERATE_REQUEST
from kubeloop.controllers.kyverno.webhook_cleaner import MUTATING, VALIDATING
from kubeloop.testing import ControlPlane, eventually
from kubeloop.testing.processes import free_port

ROOT = Path(__file__).resolve().parents[2]
CLEANER, CLEANUP = "kubeloop-webhook-cleaner", "kubeloop-gr-cleanup"
MODULES = {CLEANER: webhook_cleaner, CLEANUP: gr_cleanup}
SIX = {
    (kind, name + twin)
    for kind, name in [
        (MUTATING, "kyverno-resource-mutating-webhook-cfg"),
        (MUTATING, "kyverno-policy-mutating-webhook-cfg"),
        (VALIDATING, "kyverno-policy-validating-webhook-cfg"),
    ]
    for twin in ("", "-debug")
}
BYSTANDERS = {(MUTATING, "a"), (VALIDATING, "a"), (MUTATING, "b"), (VALIDATING, "b")}


@pytest.fixture(scope="module")
def plane():
    """Has the roles that `kubeloop manifests` prints, bound to a user of the program's name."""
    with ControlPlane() as plane, plane.client() as client:
        plane.install_crds(*crds.load("generaterequests", "clusterpolicies"))
        client.apply(manifest(NAMESPACE, "kyverno"))
        client.apply(manifest(CLUSTER_POLICY, "policy", spec={}))
        for name in MODULES:
            with contextlib.redirect_stdout(io.StringIO()) as out:
                kubeloop.main(["manifests", name, "--namespace=kyverno", "--crds=false"])
            roles = [one for one in yaml.safe_load_all(out.getvalue()) if "rules" in one]
            for role in roles:
                grant(client, name, role["rules"], role["metadata"].get("namespace", ""))
        yield plane


@pytest.fixture
def webhooks(admin):
    """Creates the six and some others, and returns a function that says which are left."""
    for kind, name in SIX | BYSTANDERS:
        admin.apply(manifest(kind, name))
    return lambda: {(kind, it.name) for kind in (MUTATING, VALIDATING) for it in admin.list(kind)}


@pytest.fixture
def run(plane, start):
    """Starts a program as the user of its name."""
    return lambda name, *flags: start(name, "--kubeconfig", plane.kubeconfig_for(user=name), *flags)


def orphan(admin, namespace="kyverno"):
    """Make a request whose trigger is gone, and return a check that both it and its object are."""
    made = admin.apply(manifest(CONFIG_MAP, f"{namespace}/made"))
    spec = {"policy": "policy", "resource": {"kind": "Pod", "namespace": "a", "name": "gone"}}
    listed = [{"kind": "ConfigMap", "namespace": namespace, "name": "made"}]
    gr = admin.apply(manifest(GENERATE_REQUEST, f"{namespace}/gr", spec=spec))
    admin.update_status({**gr, "status": {"generatedResources": listed}})
    return lambda: (
        not any(
            admin.list(it.kind, namespace=namespace, field_selector={"metadata.name": it.name})
            for it in (gr, made)
        )
    )


def test_the_cleaner_deletes_the_six_and_no_others_even_when_replicas_race(run, webhooks):
    replicas = [run(CLEANER), run(CLEANER)]
    for replica in replicas:
        replica.ends_with(0)
        assert f"{CLEANER} {program.version()}" in replica.log.splitlines()[0]
    assert webhooks() == BYSTANDERS
    assert sum(replica.log.count("] deleted") for replica in replicas) >= 6


def test_a_dry_run_names_them_and_deletes_nothing(run, webhooks):
    cleaner = run(CLEANER, "--dry-run", "-logtostderr")
    cleaner.ends_with(0)
    assert cleaner.log.count("would be deleted") == 6
    assert "no effect: logtostderr" in cleaner.log
    assert webhooks() == SIX | BYSTANDERS


def test_further_names_are_of_one_kind_or_both(plane, start, webhooks):
    cleaner = start(
        CLEANER, "--kubeconfig", plane.kubeconfig, "-name=a", "-name=mutating/b", "-v=0"
    )
    assert (cleaner.wait(30), cleaner.log) == (0, "")
    assert webhooks() == {(VALIDATING, "b")}


def test_one_refusal_is_exit_1_and_does_not_spare_the_others(run, webhooks):
    cleaner = run(CLEANER, "--name=mutating/a", "--loggingFormat=json")
    cleaner.ends_with(1)
    last = [json.loads(line) for line in cleaner.log.splitlines()][-1]
    assert last["level"] == "ERROR"
    assert re.search("could not delete MutatingWebhookConfiguration/a: .*RBAC", last["message"])
    assert "retrying" not in cleaner.log
    assert webhooks() == BYSTANDERS


def test_the_cleaner_never_finds_a_kubeconfig_by_itself(plane, start, webhooks, tmp_path):
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube/config").symlink_to(plane.kubeconfig)
    cleaner = start(CLEANER, KUBECONFIG=str(plane.kubeconfig), HOME=str(tmp_path))
    assert "only from --kubeconfig" in cleaner.ends_with(1)
    assert webhooks() == SIX | BYSTANDERS


def test_a_signal_that_leaves_the_cleaners_work_undone_is_exit_1(run, admin, webhooks):
    name = "kyverno-policy-mutating-webhook-cfg"
    admin.patch(MUTATING, name, {"metadata": {"finalizers": ["a.test/hold"]}})
    try:
        cleaner = run(CLEANER)
        cleaner.logs("retrying")
        cleaner.terminate()
        assert re.search(f"work undone: .*/{name}[,.]", cleaner.ends_with(1))
    finally:
        admin.patch(MUTATING, name, {"metadata": {"finalizers": None}})


@pytest.mark.parametrize(("name", "code"), [(CLEANER, 1), (CLEANUP, 0)])
def test_a_signal_ends_the_wait_for_a_silent_server(plane, start, name, code):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(30)
        url = f"https://127.0.0.1:{silent.getsockname()[1]}"
        process = start(name, "--kubeconfig", plane.kubeconfig_for(server=url))
        with silent.accept()[0]:
            process.terminate()
            assert "127.0.0.1" not in process.ends_with(code)


def test_the_cleanup_keeps_to_its_namespace_opens_no_port_and_stops_cleanly(run, admin):
    elsewhere, here = orphan(admin, "default"), orphan(admin)
    cleanup = run(CLEANUP, "--workers=2", "-v=4")
    eventually(here)
    cleanup.stops_cleanly()
    assert not elsewhere()
    assert "DEBUG" in cleanup.log
    assert not re.search("serving|WARNING|ERROR", cleanup.log)


def test_an_empty_namespace_flag_means_all(plane, start, admin):
    gone = [orphan(admin, "default"), orphan(admin)]
    cleanup = start(CLEANUP, "--namespace=", KUBECONFIG=str(plane.kubeconfig))
    eventually(lambda: all(check() for check in gone))
    cleanup.stops_cleanly()


def test_a_standby_takes_over_when_the_leader_stops(run, admin):
    flags = ["--leaderElection", "--leaderElectionNamespace=kyverno"]
    leader = run(CLEANUP, *flags, "--leaderElectionRetryPeriod=1s")
    leader.logs("became leader")
    assert admin.get(LEASE, f"kyverno/{CLEANUP}")["spec"]["leaseDurationSeconds"] == 6
    standby = run(CLEANUP, *flags, "--leaderElectionRetryPeriod=500ms")
    standby.logs("standing for")
    assert "became leader" not in standby.log
    leader.stops_cleanly()
    standby.logs("became leader")
    standby.stops_cleanly()
    assert "WARNING" not in leader.log


def test_metrics_probes_the_debug_page_and_traces_come_when_asked_for(run, admin):
    port, received, gone = free_port(), [], orphan(admin)
    with http_collector(received) as collector:
        cleanup = run(
            CLEANUP,
            *("--metricsHost=127.0.0.1", f"--metricsPort={port}"),
            *("--healthAddress=127.0.0.1:0", "--debugAddress=127.0.0.1:0"),
            *("--enableTracing", "--tracingAddress=127.0.0.1"),
            f"--tracingPort={collector['endpoint'].rpartition(':')[2]}",
        )
        eventually(gone)
        [shared] = re.findall(r"serving health and debug on (\S+)", cleanup.log)
        assert 'controller="gr-cleanup"' in get(f"127.0.0.1:{port}", "/metrics").text
        assert get(shared, "/readyz").status == 200
        assert "gr-cleanup" in get(shared, "/debug/").text
        cleanup.stops_cleanly()
    assert any(b"reconcile gr-cleanup" in body for body in received)


def test_each_foreseeable_failure_at_the_start_is_one_line(
    plane, control_plane, start, closed_port, tmp_path
):
    wrong_ca, malformed, empty = (tmp_path / name for name in ("wrong-ca", "malformed", "empty"))
    config = yaml.safe_load(plane.kubeconfig.read_text())
    config["clusters"][0]["cluster"] = {"server": plane.url, "certificate-authority": "ca.pem"}
    trustme.CA().cert_pem.write_to_path(tmp_path / "ca.pem")
    wrong_ca.write_text(yaml.safe_dump(config))
    malformed.write_text("clusters: [")
    empty.touch()
    closed = f"127.0.0.1:{closed_port}"
    unreachable = plane.kubeconfig_for(server=f"https://{closed}")
    nobody, good = plane.kubeconfig_for(user="nobody"), plane.kubeconfig
    cases = [
        (CLEANER, [unreachable], 1, "cannot connect to .*Check the address"),
        (CLEANUP, [unreachable], 1, "cannot connect to .*Check the address"),
        (CLEANUP, [wrong_ca], 1, "cannot verify .*certificate-authority"),
        (CLEANER, [plane.kubeconfig_for(token="stale")], 1, "rejected the credentials"),
        (CLEANER, [nobody], 1, "may not delete mutatingwebhookconfigurations.*RBAC"),
        (CLEANUP, [nobody], 1, "generaterequests.* kyverno; .*clusterpolicies.*namespaces.*RBAC"),
        (CLEANUP, [plane.kubeconfig_for(user=CLEANUP), "--leaderElection"], 1, "create leases"),
        (CLEANUP, [control_plane.kubeconfig], 1, "no kind GenerateRequest .*install its CRD"),
        (CLEANUP, [good, f"--healthAddress=127.0.0.1:{plane.port}"], 1, f"{plane.port}.*in use"),
        (CLEANUP, [good, "--healthAddress=8080"], 2, "must be host:port"),
        (CLEANUP, [good, "--enableTracing", f"--tracingAddress={closed}"], 2, "--tracingPort"),
        (CLEANUP, [good, "--context=nope"], 1, "nope"),
        (CLEANER, [tmp_path / "missing"], 1, "missing"),
        (CLEANER, [malformed], 1, "malformed"),
        (CLEANUP, [empty], 1, "empty"),
        (CLEANER, ["", "--context=a"], 2, "--context needs --kubeconfig"),
    ]
    # Together, so that the waits for the unreachable server overlap with the rest.
    processes = [start(name, "-v=0", "--kubeconfig", *flags) for name, flags, _, _ in cases]
    for process, (name, _, code, pattern) in zip(processes, cases, strict=True):
        process.ends_with(code)
        assert re.fullmatch(f"{name}: .*{pattern}.*\n", process.log)


@pytest.mark.parametrize(
    ("name", "flag", "words"),
    [
        (CLEANER, "--name=", "is not NAME"),
        (CLEANER, "--name=pod/a", "is not NAME"),
        (CLEANER, "--loggingFormat=xml", "choose one of text, json"),
        (CLEANUP, "--workers=0", "must be at least 1"),
        (CLEANUP, "--resyncPeriod=120", "for flag -resyncPeriod"),
        (CLEANUP, "--namespace=Kyverno", "lower-case"),
        (CLEANUP, "--metricsPort=70000", "at most 65535"),
    ],
)
def test_a_bad_flag_is_exit_2(capsys, name, flag, words):
    with pytest.raises(SystemExit) as caught:
        MODULES[name].main([flag])
    assert caught.value.code == 2
    assert words in capsys.readouterr().err.splitlines()[0]


@pytest.mark.parametrize("name", MODULES)
def test_the_manual_has_every_flag(capsys, name):
    with pytest.raises(SystemExit):
        MODULES[name].main(["--help"])
    flags = re.findall(r"^  (-\S+)", capsys.readouterr().err.split("Accepted for")[0], re.M)
    manual = (ROOT / "docs/programs.md").read_text()
    assert "--kubeconfig" in flags
    assert [flag for flag in flags if f"`{flag}`" not in manual] == []
