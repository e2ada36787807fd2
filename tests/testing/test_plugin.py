"""The fixtures as a user's project meets them, and the guards of this suite's conftest."""

import subprocess
import sys
from pathlib import Path

import pytest

from kubeloop import Client, Key, Kind

NAMESPACE = Kind("v1", "Namespace")


@pytest.fixture
def this_suite(pytester):
    tests = Path(__file__).parents[1]
    pytester.makepyfile(
        conftest=(tests / "conftest.py").read_text(), builders=(tests / "builders.py").read_text()
    )
    return pytester


@pytest.mark.parametrize("label", ["Ünïcode, Spaces & a label that is far too long " * 2])
def test_the_namespace_exists_whatever_the_test_is_called(kube_client, kube_namespace, label):
    assert kube_client.get(NAMESPACE, Key("", kube_namespace)).name == kube_namespace


def test_the_fault_proxy_leads_to_the_control_plane(control_plane, fault_proxy):
    with Client.connect(control_plane.kubeconfig_for(server=fault_proxy.url)) as client:
        assert client.get(NAMESPACE, Key("", "default")).name == "default"
        assert fault_proxy.connections()


def test_a_project_that_asks_for_nothing_gets_nothing(pytester):
    pytester.makepyfile("""
        import sys

        def test_it(request):
            assert "kubeloop.testing.plugin" in sys.modules
            assert request.fixturenames == ["request"]
            assert "kubeloop.testing.control_plane" not in sys.modules
    """)
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


def test_loading_the_plugin_imports_no_heavy_dependency():
    script = "import sys, kubeloop.testing.plugin; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"kubernetes", "cryptography", "kubeloop.client"} & set(loaded)


def test_a_control_plane_that_cannot_start_is_a_message(pytester, monkeypatch):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(pytester.path))
    pytester.makepyfile("def test_it(control_plane): pass")
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["KUBEBUILDER_ASSETS names *"])
    result.stdout.no_fnmatch_line("*binaries.py*")


def test_a_leaked_thread_fails_its_test_and_a_fixtures_own_does_not(this_suite):
    this_suite.makepyfile("""
        import threading, pytest

        @pytest.fixture(autouse=True)
        def a_tidy_fixture():
            done = threading.Event()
            thread = threading.Thread(target=done.wait)
            thread.start()
            yield
            done.set()
            thread.join()

        def test_tidy():
            pass

        def test_leaky():
            threading.Thread(target=threading.Event().wait, name="stray", daemon=True).start()
    """)
    result = this_suite.runpytest_subprocess()
    result.assert_outcomes(passed=2, errors=1)
    result.stdout.fnmatch_lines(["*teardown of test_leaky*", "*left 1 thread*", "stray:"])


def test_the_users_cluster_is_out_of_this_suites_reach(this_suite, monkeypatch):
    (this_suite.mkdir(".kube") / "config").touch()  # pytester's folder is the run's home
    names = ["KUBECONFIG", "KUBERNETES_SERVICE_HOST", "HTTPS_PROXY", "all_proxy"]
    for name in names:
        monkeypatch.setenv(name, "set")
    this_suite.makepyfile(f"""
        import os, pathlib

        def test_it():
            assert not set({names}) & set(os.environ)
            assert not (pathlib.Path.home() / ".kube").exists()
            assert (pathlib.Path.home() / "conftest.py").exists()
    """)
    this_suite.runpytest_subprocess().assert_outcomes(passed=1)


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip), ("true", pytest.fail)])
def test_a_missing_requirement_skips_except_in_ci(require, monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    require(True, "present")
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="no Go") as caught:
        require(None, "no Go")
    assert caught.type is outcome.Exception
