"""Gives each subject its turns at each scenario, and gathers the figures."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from . import spy
from .cluster.load import Cluster
from .errors import NotInstalled, SubjectFailed
from .plan import Plan
from .process import Process
from .report.results import Results
from .roster import PROGRAMS, PythonProgram
from .scenarios import SCENARIOS
from .scenarios.trial import Scenario, Trial
from .tools import TOOLS, Installer

PROFILES = TOOLS / "profiles"


def install(names: Iterable[str], installer: Installer, results: Results) -> dict[str, list[str]]:
    """The command of each subject that can run here. The others are recorded as missing."""
    commands = {}
    for name in names:
        try:
            installed = installer.install(name, PROGRAMS[name])
        except NotInstalled as error:
            results.missing[name] = str(error)
        else:
            commands[name], results.versions[name] = installed.command, installed.versions
    return commands


def turns(scenario: Scenario, plan: Plan) -> Iterator[str]:
    """Subjects alternate, so that a slow minute of the machine does not fall on one of them."""
    for repeat in range(1 if scenario.once else plan.repeats):
        for subject in scenario.subjects:
            if subject not in scenario.slow or repeat < plan.slow_repeats:
                yield subject


@dataclass(frozen=True)
class Runner:
    cluster: Cluster
    commands: dict[str, list[str]]
    results: Results
    profile: str | None
    say: Callable[[str], None]

    def run(self, name: str) -> None:
        scenario, plan = SCENARIOS[name], self.results.plan
        for subject in turns(scenario, plan):
            if subject not in self.commands or self.results.has_failed(name, subject):
                continue
            started = time.monotonic()
            trial = Trial(subject, partial(self._spawn, name, subject), self.cluster, plan)
            try:
                self.results.add(name, subject, scenario.run(trial))
            except SubjectFailed as failure:
                self.results.fail(name, subject, str(failure))
                log = getattr(failure, "__notes__", [])
                self.say("\n".join([f"{name}: {subject} FAILED: {failure}", *log]))
            else:
                self.say(f"{name}: {subject} ({time.monotonic() - started:.0f}s)")

    def _spawn(self, scenario: str, subject: str) -> Process:
        profiler = None
        if self.profile and isinstance(PROGRAMS[subject], PythonProgram):
            profiler = partial(spy.record, PROFILES, self.profile, f"{scenario}.{subject}")
        return Process(self.commands[subject], self.cluster.kubeconfig, profiler=profiler)
