import sys

import pytest

from bench import cli
from bench.cluster import plane
from bench.errors import BenchError, SubjectFailed
from bench.plan import FULL, Plan
from bench.process import Process
from bench.report.results import Results
from bench.run import install, turns
from bench.scenarios.trial import Scenario
from bench.tools import Installer

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the harness reads /proc")

SUBJECT = """
import logging, mmap, threading, time
from bench.subjects.protocol import Subject, serve

def spin(seconds):
    while time.thread_time() < seconds:
        pass

class Toy(Subject):
    def spin(self, seconds):
        thread = threading.Thread(target=spin, args=[seconds])
        thread.start()
        thread.join()
        return {"count": 1}

    def hoard(self, keep, drop):
        self.kept = b"k" * keep
        with mmap.mmap(-1, drop) as dropped:  # an allocator may hold on to what is freed
            dropped[::mmap.PAGESIZE] = b"d" * len(range(0, drop, mmap.PAGESIZE))
        return {"count": drop}

    def complain(self):
        logging.error("the handler raised")
        threading.Event().wait()

serve(Toy())
"""


@pytest.fixture
def process():
    with Process([sys.executable, "-c", SUBJECT], "no-kubeconfig") as running:
        yield running


def test_cpu_includes_threads_that_have_ended(process):
    with process.measure("spin", settle=False) as cost:
        process.ask("spin", seconds=0.1)
    assert 0.1 <= cost.cpu < 0.2


def test_memory_that_was_freed_counts_in_the_peak_only(process):
    base = process.resident
    process.ask("hoard", keep=20_000_000, drop=40_000_000)
    assert process.resident - base == pytest.approx(20e6, abs=5e6)
    assert process.peak_resident - base == pytest.approx(60e6, abs=5e6)


def test_a_subject_that_did_less_than_the_work_fails(process):
    with pytest.raises(SubjectFailed, match="gave count 1, not 2"):
        process.ask("spin", seconds=0, expect={"count": 2})


def test_a_subject_that_logs_an_error_fails_with_that_error(process):
    with pytest.raises(SubjectFailed, match="the handler raised"):
        process.ask("complain")


def test_a_silent_subject_fails_in_the_end():
    with pytest.raises(SubjectFailed, match="no answer"):
        Process([sys.executable, "-c", "input()"], "no-kubeconfig", timeout=0.1)


def test_a_peer_that_cannot_be_installed_is_missing(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    results = Results(FULL)
    names = ["controller-runtime", "kubeloop-free-threaded"]

    assert install(names, Installer(print, tmp_path), results) == {}
    assert "Go is not on PATH" in results.missing["controller-runtime"]
    assert "conda" in results.missing["kubeloop-free-threaded"]


def test_subjects_alternate_and_slow_ones_drop_out():
    scenario = Scenario(print, ("a", "slow", "b"), slow=("slow",))
    order = turns(scenario, Plan(repeats=2, slow_repeats=1))
    assert list(order) == ["a", "slow", "b", "a", "b"]


def test_a_control_plane_is_found_only_while_it_is_served(tmp_path):
    served, path = plane.Plane("kubeconfig", "etcd", gzip=False), tmp_path / "served.json"
    with plane.publish(served, path):
        assert plane.find(path) == served
    with pytest.raises(BenchError, match="--serve"):
        plane.find(path)


@pytest.mark.parametrize(
    ("flag", "cure"),
    [
        ("--objects=150", "multiple of 100"),
        ("--repeats=0", "1 or more"),
        ("--subjects=kubelop", "not one of kubeloop"),
    ],
)
def test_a_bad_flag_is_refused_before_anything_starts(flag, cure, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.main([flag])
    assert cure in capsys.readouterr().err
