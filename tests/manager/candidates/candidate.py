"""A candidate that prints a time and a word for all that it does.

With `--writes` its work is to create ConfigMaps, and otherwise only to say that it leads.
"""

import argparse
import os
import signal
import time

from kubeloop import Client, Controller, Manager
from kubeloop.client import NotLeader
from kubeloop.machinery import Stopped
from kubeloop.manager import LeaderElection, configure_logging


def say(what, moment=None):
    os.write(1, f"{moment or time.time():.6f} {what}\n".encode())


class Ticker:
    def __init__(self, manager):
        self.manager = manager

    def run(self, stop):
        say("began")
        # The time is read first, so that a pause cannot move it past the end of the term.
        while (moment := time.time()) and self.manager.is_leader and not stop.is_set():
            say("leading", moment)
            stop.wait(0.02)
        stop.wait()
        say("ended")


class Writer(Controller):
    """Writes without ever looking at `request.stop`, so that only fencing can stop it."""

    def __init__(self, client, options):
        super().__init__("writer")
        self.client, self.options = client, options
        self.enqueue("key")

    def reconcile(self, request):
        say("reconciling")
        metadata = {"namespace": self.options.namespace, "generateName": "written-"}
        while True:
            try:
                self.client.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
                say("wrote")
            except NotLeader:
                say("refused")
                return
            except Stopped:
                say("interrupted")  # in flight as the term ended
            if self.options.freeze:
                self.enqueue("another key")
                # Sent to the process, it would leave this thread a moment to begin the next write.
                signal.raise_signal(signal.SIGSTOP)
            else:
                time.sleep(0.05)


def main():
    parser = argparse.ArgumentParser()
    for name in ("kubeconfig", "namespace", "identity"):
        parser.add_argument(f"--{name}", required=True)
    for name in ("lease", "deadline", "retry"):
        parser.add_argument(f"--{name}", type=float, required=True)
    parser.add_argument("--lease-kubeconfig")
    parser.add_argument("--writes", action="store_true")
    parser.add_argument("--freeze", action="store_true", help="SIGSTOP itself after each write")
    options = parser.parse_args()

    configure_logging()
    election = LeaderElection(
        "lock",
        namespace=options.namespace,
        identity=options.identity,
        lease_duration=options.lease,
        renew_deadline=options.deadline,
        retry_period=options.retry,
        client=options.lease_kubeconfig and Client.connect(options.lease_kubeconfig),
    )
    manager = Manager(Client.connect(options.kubeconfig), leader_election=election)
    manager.add(Writer(manager.client, options) if options.writes else Ticker(manager))
    manager.run()


if __name__ == "__main__":
    main()
