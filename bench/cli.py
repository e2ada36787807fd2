"""Flags, and the order of a run. Exits 1 if a subject failed; a missed target is only reported."""

import argparse
import dataclasses
import os
import signal
import sys
from collections.abc import Callable, Collection
from contextlib import nullcontext
from pathlib import Path

from . import machine, report, spy
from .cluster import plane
from .cluster.load import Cluster
from .errors import BenchError
from .plan import FULL, QUICK, Plan
from .report.results import Results
from .roster import PROGRAMS
from .run import PROFILES, Runner, install
from .scenarios import SCENARIOS
from .tools import TOOLS, Installer

_SERVED = TOOLS / "served.json"


def main(arguments: list[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    try:
        plan = _plan(options)
    except BenchError as error:
        parser.error(str(error))
    if options.attach and options.gzip:
        parser.error("--gzip is a setting of the server. Give it to --serve, not to --attach.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that subjects are ended too
    try:
        if sys.platform != "linux":
            raise BenchError("The benchmark reads CPU time and memory from /proc. Run it on Linux.")
        for name in [name for name in os.environ if name.startswith(("KUBECONFIG", "KUBERNETES_"))]:
            del os.environ[name]
        if options.serve:
            _serve(plan, gzip=options.gzip)
        results = Results.load(options.render) if options.render else _measure(plan, options)
        print(report.write(results, options.output))
        _say(f"Results are in {options.output}")
    except BenchError as error:
        _say(f"bench: {error}")
        return 1
    except KeyboardInterrupt:
        return 0 if options.serve else 130
    return 1 if results.failed else 0


def _measure(plan: Plan, options: argparse.Namespace) -> Results:
    scenarios = [name for name in SCENARIOS if name in options.scenarios]
    needed = {subject for name in scenarios for subject in SCENARIOS[name].subjects}
    subjects = [name for name in PROGRAMS if name in needed and name in options.subjects]
    if not subjects:
        raise BenchError(f"Those scenarios have other subjects: {', '.join(sorted(needed))}.")
    served = plane.find(_SERVED) if options.attach else None
    results = Results(plan, machine.describe())
    commands = install(subjects, Installer(_say), results)
    for name, reason in results.missing.items():
        _say(f"{name} is missing: {reason}")
    with nullcontext(served) if served else plane.start(gzip=options.gzip) as running:
        cluster = Cluster(running)
        results.setting["kube-apiserver"] = cluster.version
        results.setting["Compression"] = "gzip if asked for" if running.gzip else "off"
        if options.profile:
            results.setting["Profiler"] = "py-spy was attached, so the figures are too high"
            _say(f"Profiles go to {PROFILES}")
        runner = Runner(cluster, commands, results, options.profile, _say)
        for name in scenarios:
            runner.run(name)
            results.save(options.output)  # an interrupted run keeps what it has
        results.sizes = cluster.object_sizes()
    return results


def _serve(plan: Plan, *, gzip: bool) -> None:
    with plane.start(gzip=gzip) as running, plane.publish(running, _SERVED):
        cluster = Cluster(running)
        cluster.pods.resize(plan.objects)
        _say(f"Serving {plan.objects:,} Pods until interrupted. Measure with --attach.")
        while True:
            signal.pause()


def _plan(options: argparse.Namespace) -> Plan:
    given = {field.name: getattr(options, field.name) for field in dataclasses.fields(Plan)}
    changes = {name: value for name, value in given.items() if value is not None}
    return dataclasses.replace(QUICK if options.quick else FULL, **changes)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bench", description="Measure kubeloop and its peers.")
    add = parser.add_argument
    add("--quick", action="store_true", help="smaller sizes and no repeats")
    for flag, names in (("--scenarios", SCENARIOS), ("--subjects", PROGRAMS)):
        add(flag, type=_some_of(names), default=list(names), metavar="A,B", help=", ".join(names))
    for field in dataclasses.fields(Plan):
        meaning = f"{field.metadata['help']} ({field.default}; quick {getattr(QUICK, field.name)})"
        add(f"--{field.name.replace('_', '-')}", type=int, metavar="N", help=meaning)
    add("--gzip", action="store_true", help="let the server compress lists for clients that ask")
    add("--profile", nargs="?", const="raw", choices=spy.FORMATS, help="run py-spy on each step")
    add("--output", type=Path, default=TOOLS / "results", metavar="FOLDER")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--serve", action="store_true", help="keep a loaded control plane up, and measure nothing")
    mode("--attach", action="store_true", help="use the control plane that --serve keeps up")
    mode("--render", type=Path, metavar="JSON", help="redo the table and chart of an earlier run")
    return parser


def _some_of(names: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        for name in text.split(","):
            if name not in names:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(names)}")
        return text.split(",")

    return parse


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
