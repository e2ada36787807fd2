"""Three replicas of an operator, under random writes and faults, on a control plane of their own.

Each round deals every fault once, in an order and at targets that the seed decides. Then the
writes pause, and every child and every cache must come to equal the server's truth. The first
replica is never killed, and its threads, sockets and memory must stay flat.
"""

import argparse
import contextlib
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

import checks
import yaml
from cluster import HERE, Replica, Tokens, Writer

from kubeloop.client import ApiError
from kubeloop.testing import ControlPlane, eventually

COLUMNS = ("leading", "threads", "sockets", "megabytes", "blocks", "reconciles", "lists", "401s")


class Chaos:
    def __init__(self, stack, folder, seed):
        self.folder, self.random, self.samples = folder, random.Random(seed), []
        self.plane = stack.enter_context(ControlPlane())
        self.client = stack.enter_context(self.plane.client(timeout=10))
        crd, *others = yaml.safe_load_all((HERE / "setup.yaml").read_text())
        self.plane.install_crds(crd)
        for manifest in others:
            self.client.create(manifest)
        self.tokens = Tokens(self.plane, self.client, folder)
        self.writer = Writer(self.client, seed)
        self.replicas = []
        for name in "abc":
            replica = Replica(name, self.plane, folder, self.tokens.file)
            stack.callback(replica.close)
            self.replicas.append(replica)
            self.wait_for_survivor_to_lead()
        self.began = time.monotonic()

    def run(self, duration):
        faults = [self.reset, self.black_hole, self.cut_off, self.kill, self.rotate, self.restart]
        print(f"{'seconds':>10}", *(f"{column:>10}" for column in COLUMNS), " faults")
        self.settle([])
        rounds = 0
        while not rounds or time.monotonic() - self.began < duration:
            dealt = []
            with self.writer.writing():
                for fault in self.random.sample([*faults, self.expire], len(faults) + 1):
                    time.sleep(self.random.uniform(0.2, 1.5))
                    dealt.append(fault())
            self.settle(dealt)
            rounds += 1
        self.finish(rounds)

    def reset(self):
        victims = self.random.sample(self.replicas, self.random.randint(1, 3))
        for replica in victims:
            replica.proxy.reset()
        return f"reset:{''.join(replica.name for replica in victims)}"

    def black_hole(self):
        replica = self.random.choice(self.replicas)
        replica.proxy.black_hole()
        return f"hole:{replica.name}"

    def cut_off(self):
        """Silence the leader, for about as long as its lease."""
        replica = self.leader_among(self.replicas)
        replica.proxy.black_hole(new=True)
        time.sleep(self.random.uniform(2, 5))
        replica.proxy.heal()
        return f"cut:{replica.name}"

    def kill(self):
        replica = self.leader_among(self.replicas[1:])
        replica.kill()
        replica.start()
        return f"kill:{replica.name}"

    def rotate(self):
        eventually(lambda: self.tokens.rotate() or True, ignore=ApiError)
        return "token"

    def restart(self):
        self.plane.restart_apiserver()
        return "restart"

    def expire(self):
        """Have the survivor and another miss some writes, whose history is then dropped."""
        victims = [self.replicas[0], self.random.choice(self.replicas[1:])]
        for replica in victims:
            replica.proxy.partition()
        goal = self.writer.writes + 10
        eventually(lambda: self.writer.writes >= goal, message="the writer is stuck")
        self.plane.compact()
        self.plane.restart_apiserver()
        for replica in victims:
            replica.proxy.heal()
        return f"expire:{''.join(replica.name for replica in victims)}"

    def leader_among(self, replicas):
        otherwise = self.random.choice(replicas)  # always drawn, so that the seed's order holds
        return next((r for r in replicas if r.ask("vitals")["leading"]), otherwise)

    def wait_for_survivor_to_lead(self):
        eventually(lambda: self.replicas[0].ask("vitals")["leading"], interval=0.2, timeout=60)

    def settle(self, dealt):
        eventually(self.converged, timeout=60, interval=0.3, ignore=ApiError)
        for replica in self.replicas:
            require([f"{replica.name}: {why}" for why in replica.ask("vitals")["unhealthy"]])
        sample = self.replicas[0].ask("vitals")
        self.samples.append(sample)
        figures = (f"{sample[column]!s:>10}" for column in COLUMNS)
        print(f"{time.monotonic() - self.began:10.0f}", *figures, "", *dealt, flush=True)

    def converged(self):
        widgets = list(self.client.list(checks.WIDGET, namespace=checks.NAMESPACE))
        children = list(self.client.list(checks.CONFIG_MAP, namespace=checks.NAMESPACE))
        require(checks.unfinished_work(widgets, children))
        for replica in self.replicas:
            held = replica.ask("caches")
            for kind, objects in (("Widget", widgets), ("ConfigMap", children)):
                truth = checks.fingerprints(objects)
                for copy in (f"{kind} cache", f"{kind} handler"):
                    require(
                        checks.differences(f"{replica.name}'s {copy}", held.get(copy, {}), truth)
                    )
        return True

    def finish(self, rounds):
        """Hand the lead to the survivor, to compare like with like, and judge the whole run."""
        eventually(self.tokens.last_is_refused, interval=0.5, message="an old token still works")
        everyone, self.replicas = self.replicas, self.replicas[:1]
        with self.writer.writing():
            require([f"{r.name} exited with {s}" for r in everyone[1:] if (s := r.terminate())])
            self.wait_for_survivor_to_lead()
        self.settle(["stop:bc"])
        require([f"a exited with {status}"] if (status := everyone[0].terminate()) else [])

        terms = checks.terms((self.folder / "ticks").read_text().splitlines())
        print(
            f"{rounds} rounds, {self.writer.writes} random writes, {len(terms)} terms, "
            f"{len(self.tokens.revoked)} tokens revoked"
        )
        require(checks.overlaps(terms))
        require(checks.growth(self.samples))
        require([f"{r.log} has a traceback" for r in everyone if "Traceback" in r.log.read_text()])
        # A run in which the faults missed proves nothing.
        first, last = self.samples[0], self.samples[-1]
        require(
            [f"a's {what} never rose" for what in ("lists", "401s") if last[what] == first[what]]
        )
        require([] if len(terms) > 1 else ["the lead never changed hands"])


def require(complaints):
    if complaints:
        raise AssertionError("; ".join(complaint[:300] for complaint in complaints[:5]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--duration", type=float, default=600, help="in seconds; 600 by default")
    options = parser.parse_args()
    print(f"make chaos SEED={options.seed} DURATION={options.duration:g}", flush=True)
    folder = Path(tempfile.mkdtemp(prefix="kubeloop-chaos-"))
    try:
        with contextlib.ExitStack() as stack:
            Chaos(stack, folder, options.seed).run(options.duration)
    except (AssertionError, RuntimeError) as error:
        sys.exit(f"FAILED: {error}\nThe replicas' logs are in {folder}")
    shutil.rmtree(folder)
    print("PASSED")


if __name__ == "__main__":
    main()
