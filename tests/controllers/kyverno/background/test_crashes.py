"""Two replicas, killed at random moments while triggers, sources and policies change."""

import contextlib
import os
import random

import pytest
from background_support import (
    CONFIG_MAP,
    LEASE,
    NAME,
    SECRET,
    Program,
    World,
)

from kubeloop.client import AlreadyExists, NotFound
from kubeloop.testing import eventually

ROUNDS = int(os.environ.get("KUBELOOP_CRASH_ROUNDS", "6"))
SEED = int(os.environ.get("KUBELOOP_CRASH_SEED", "1"))


class Churn:
    def __init__(self, world, dice):
        self.world, self.dice = world, dice
        self.ever, self.source, self.value = set(), "1", "1"

    def rules(self):
        named = [
            ("data", self.world.rule(synchronize=True, value=self.value)),
            ("clone", self.world.rule("clone", synchronize=True)),
            ("once", self.world.rule()),
        ]
        for name, rule in named:
            rule["name"], rule["generate"]["name"] = name, f"{NAME}-{name}"
        return [rule for _, rule in named]

    def step(self):
        world, dice = self.world, self.dice
        name, synchronized = f"t{dice.randrange(25)}", dice.choice(["data", "clone"])
        with contextlib.suppress(AlreadyExists, NotFound):
            match dice.choices(range(7), weights=[8, 3, 1, 2, 2, 0.3, 0.2])[0]:
                case 0:
                    world.trigger(name)
                    self.ever.add(name)
                case 1:
                    world.delete(CONFIG_MAP, name)
                case 2:
                    world.unmatch(name)
                case 3:
                    world.set(f"{name}-{synchronized}", value="wrong")
                case 4:
                    world.delete(SECRET, f"{name}-{synchronized}")
                case 5:
                    self.source = str(dice.random())
                    world.set(f"{world.vault}/a", value=self.source)
                case 6:
                    self.value = str(dice.random())
                    world.put_policy(*self.rules())

    def check(self):
        world = self.world
        triggers = world.client.list(CONFIG_MAP, namespace=world.name, label_selector="trigger")
        wanted = {"bystander": "1"}
        for trigger in triggers:
            values = {"data": self.value, "clone": self.source, "once": "1"}
            wanted |= {f"{trigger.name}-{rule}": value for rule, value in values.items()}
        names = {secret.name for secret in world.client.list(SECRET, namespace=world.name)}
        # What ran once for a trigger that has gone may be there or not, as the timing fell.
        names -= {f"{name}-once" for name in self.ever} - wanted.keys()
        assert {name: world.value(name) for name in names} == wanted
        return True


@pytest.mark.timeout(300 + 30 * ROUNDS)
def test_nothing_is_missing_stale_or_wrongly_deleted(plane, tmp_path):
    flags = "--standalone", "--leaderElectionRetryPeriod=400ms"
    replicas = {n: Program(plane, tmp_path, *flags, KYVERNO_POD_NAME=n) for n in ("one", "two")}
    dice = random.Random(SEED)
    with plane.client() as client, replicas["one"], replicas["two"]:

        def leader():
            lease = client.get(LEASE, "kyverno/kyverno-background-controller")
            replica = replicas.get(lease["spec"].get("holderIdentity"))
            return replica and replica.status()["leader"]["leading"] and replica

        world, kept, doomed = World(client), World(client), World(client)
        churn = Churn(world, dice)
        world.source()
        world.secret("bystander")
        world.policy(*churn.rules())
        for other in (kept, doomed):
            other.policy(other.rule(synchronize=True, orphanDownstreamOnPolicyDelete=other is kept))
            for number in range(20):
                other.trigger(f"t{number}")
            other.becomes("1", "t19")
        eventually(lambda: len(client.list(SECRET, namespace=kept.name)) == 20, timeout=60)
        for number in range(ROUNDS):
            victim = eventually(leader, timeout=60, ignore=NotFound)
            for _ in range(dice.randrange(5, 60)):
                churn.step()
            if number == ROUNDS // 2:
                kept.delete_policy(wait=False)
                doomed.delete_policy(wait=False)
            victim.kill()
            for _ in range(dice.randrange(20)):
                churn.step()
            victim.start()
        eventually(churn.check, timeout=90, interval=0.5)
        eventually(lambda: not client.list(SECRET, namespace=doomed.name), timeout=60)
        assert len(client.list(SECRET, namespace=kept.name)) == 20
        world.delete_policy()
