"""Starting a server that cannot outlive the test run."""

import socket

from kubeloop.testing import eventually

from .programs import find


def start_daemon(workspace, name, arguments, port):
    """Return the child once it listens on `port`."""
    child = workspace.spawn(find(name), [str(argument) for argument in arguments])

    def listening():
        if not child.running:
            raise child.failure(child.ending)
        socket.create_connection(("127.0.0.1", port), timeout=5).close()
        return True

    try:
        eventually(listening, timeout=60, ignore=OSError)
    except BaseException:
        workspace.close()
        raise
    return child
