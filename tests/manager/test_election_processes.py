"""Candidates as processes that are killed, frozen and cut off, against each other and client-go."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from kubeloop.testing import FaultProxy, eventually

from .candidates.replica import Arena

CANDIDATES = Path(__file__).parent / "candidates"
PYTHON = (sys.executable, CANDIDATES / "candidate.py")
LEASE, DEADLINE, RETRY = 3, 2, 0.2
# Cut off, client-go works on for a retry period and two deadlines: it first tries to release.
GO_TIMINGS = {"lease": 4, "deadline": 1.2}


class Candidate:
    """A process with a proxy of its own. What it says is kept across restarts."""

    def __init__(self, name, command, proxy, folder):
        self.name, self.proxy, self._command = name, proxy, command
        self._output = folder / name
        self.start()

    def start(self):
        with self._output.open("a") as output:
            self.process = subprocess.Popen(self._command, stdout=output)
        self._connections_before = self.proxy.accepted

    def wait_until_standing(self):
        eventually(lambda: self.proxy.accepted > self._connections_before)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def terminate(self):
        self.process.terminate()
        assert self.process.wait(30) == 0

    def lines(self):
        whole = self._output.read_text().split("\n")[:-1]
        return [(float(moment), word) for moment, word in map(str.split, whole)]

    def said(self, word, *, after=0):
        return [moment for moment, said in self.lines() if said == word and moment > after]

    def terms(self):
        terms = []
        for moment, word in self.lines():
            if word == "began":
                terms.append([])
            elif word == "leading":
                terms[-1].append(moment)
        return [(moments[0], moments[-1], self.name) for moments in terms if moments]


def overlaps(*candidates):
    terms = sorted(term for candidate in candidates for term in candidate.terms())
    return [(a, b) for a, b in itertools.pairwise(terms) if b[0] <= a[1]]


@pytest.fixture(scope="session")
def go_candidate(require, tmp_path_factory):
    require(shutil.which("go"), "Go is not on PATH")
    binary = tmp_path_factory.mktemp("go") / "candidate"
    # Each session's HOME is a new folder of links, and Go's build cache goes by the sources' path.
    modules = Path(subprocess.check_output(["go", "env", "GOMODCACHE"], text=True).strip())
    built = subprocess.run(
        ["go", "build", "-buildvcs=false", "-o", binary, "."],
        cwd=CANDIDATES / "go",
        env={**os.environ, "CGO_ENABLED": "0", "GOMODCACHE": str(modules.resolve())},
        capture_output=True,
        text=True,
    )
    require(built.returncode == 0, f"cannot build the client-go candidate: {built.stderr}")
    return (binary,)


@pytest.fixture
def arena(control_plane, kube_client, kube_namespace):
    return Arena(control_plane, kube_client, kube_namespace)


@pytest.fixture
def start(control_plane, kube_namespace, tmp_path):
    def start(name, *flags, program=PYTHON, lease=LEASE, deadline=DEADLINE):
        proxy = stack.enter_context(FaultProxy(control_plane.url))
        command = [
            *program,
            f"--kubeconfig={control_plane.kubeconfig_for(server=proxy.url)}",
            f"--namespace={kube_namespace}",
            f"--identity={name}",
            *(f"--lease={lease}", f"--deadline={deadline}", f"--retry={RETRY}"),
            *flags,
        ]
        candidate = Candidate(name, command, proxy, tmp_path)
        stack.callback(candidate.kill)
        return candidate

    with ExitStack() as stack:
        yield start


@pytest.mark.timeout(900)  # the first build of client-go takes minutes
def test_client_go_and_kubeloop_never_lead_together_in_twenty_handovers(start, go_candidate, arena):
    ours, theirs = start("kubeloop"), start("client-go", program=go_candidate, **GO_TIMINGS)
    eventually(lambda: ours.terms() or theirs.terms())

    # Three ways and two sides, so each side goes in each way in turn.
    for way in itertools.islice(itertools.cycle(["stop", "kill", "partition"]), 20):
        ours.wait_until_standing()
        theirs.wait_until_standing()
        holder = arena.spec["holderIdentity"]
        leader, standby = (ours, theirs) if holder == ours.name else (theirs, ours)
        began = time.time()
        {"stop": leader.terminate, "kill": leader.kill, "partition": leader.proxy.partition}[way]()
        eventually(lambda: standby.said("leading", after=began), message=way)  # noqa: B023
        if way == "partition":
            leader.proxy.heal()
        else:
            leader.start()

    assert overlaps(ours, theirs) == []
    assert min(len(ours.terms()), len(theirs.terms())) >= 10
    assert arena.spec["leaseTransitions"] >= 20


@pytest.mark.timeout(900)
def test_freeing_the_lease_by_hand_makes_two_leaders_and_the_check_sees_it(
    start, go_candidate, arena
):
    ours = start("kubeloop", lease=120, deadline=90)
    eventually(ours.terms)
    theirs = start("client-go", program=go_candidate, **GO_TIMINGS).wait_until_standing()
    assert overlaps(ours, theirs) == []

    ours.proxy.partition()
    arena.hand_to("")
    eventually(lambda: overlaps(ours, theirs))


def test_a_leader_frozen_between_two_writes_past_its_lease_makes_no_further_write(start, arena):
    frozen = start("frozen", "--writes", "--freeze")
    assert os.WIFSTOPPED(os.waitpid(frozen.process.pid, os.WUNTRACED)[1])
    written = arena.config_maps()
    assert len(written) == 1
    successor = start("successor")
    eventually(successor.terms)

    resumed = time.time()
    frozen.process.send_signal(signal.SIGCONT)
    eventually(lambda: frozen.said("refused", after=resumed))
    frozen.terminate()
    assert arena.config_maps() == written
    assert [word for _, word in frozen.lines()] == ["reconciling", "wrote", "refused"]
    assert arena.spec["holderIdentity"] == "successor"


def test_a_leader_whose_lease_connection_alone_is_silenced_stops_before_its_successor_starts(
    start, arena, control_plane, fault_proxy
):
    through_proxy = control_plane.kubeconfig_for(server=fault_proxy.url)
    leader = start("leader", "--writes", f"--lease-kubeconfig={through_proxy}")
    eventually(lambda: leader.said("wrote"))
    successor = start("successor").wait_until_standing()

    fault_proxy.black_hole(new=True)
    silenced = time.time()
    (began,) = eventually(lambda: successor.said("began"))
    assert silenced < max(leader.said("wrote")) < began
    assert max(leader.said("reconciling")) < began
    eventually(lambda: leader.said("refused", after=silenced))


@pytest.mark.parametrize(
    ("way", "limit"), [("terminate", RETRY + 1), ("kill", LEASE + 2 * RETRY + 1)]
)
def test_a_standby_takes_over_in_the_promised_time(start, arena, way, limit):
    leader = start("leader")
    eventually(leader.terms)
    standby = start("standby").wait_until_standing()
    arena.wait_for_renewals(2)

    struck = time.time()
    getattr(leader, way)()
    (began,) = eventually(lambda: standby.said("began"))
    print(f"after {way}, the standby led in {began - struck:.2f}s of the {limit:g}s allowed")
    assert 0 < began - struck < limit
    assert overlaps(leader, standby) == []
