"""Git repositories, and a real sshd that serves them."""

import getpass
import os
import shlex
from pathlib import Path

from kubeloop.testing.processes import Workspace, free_port

from .daemons import start_daemon
from .files import write_files
from .programs import call, find

GIT_ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{who}_NAME": "Test" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "test@example.com" for who in ("AUTHOR", "COMMITTER")},
}


class GitRepository:
    """`WebServer.git_repository()` makes one. Its first branch is `main`."""

    def __init__(self, folder, url):
        self.folder, self.url = folder, url
        folder.mkdir()
        self.git("init", "--quiet", "--template=", "--initial-branch=main")

    def git(self, *args):
        return call("git", *args, env=GIT_ENVIRONMENT, cwd=self.folder).strip()

    def commit(self, files, *, branch=None, tag=None, message="Change files"):
        """Add `files` to the last commit's, on `branch` from now on. Returns the commit's id."""
        if branch:
            self.git("checkout", "--quiet", "-B", branch)
        write_files(self.folder, files)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        if tag:
            self.git("tag", tag)
        return self.git("rev-parse", "HEAD")


class SshServer:
    """Lets the holder of `private_key` fetch git repositories, and do nothing else."""

    def __init__(self):
        self._workspace, self.port = Workspace(), free_port()
        folder = self._workspace.folder
        for name in ("host", "user"):
            call("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", folder / name)
        self.private_key = (folder / "user").read_text()
        self.known_hosts = f"[127.0.0.1]:{self.port} {(folder / 'host.pub').read_text()}"
        settings = {
            "ListenAddress": f"127.0.0.1:{self.port}",
            "HostKey": folder / "host",
            "AuthorizedKeysFile": folder / "user.pub",
            "AuthenticationMethods": "publickey",
            "StrictModes": "no",  # the keys lie under /tmp, which anyone may write to
            "PidFile": "none",
            "DisableForwarding": "yes",
            "PermitUserRC": "no",
            "ForceCommand": f'{shlex.quote(str(find("git")))} shell -c "$SSH_ORIGINAL_COMMAND"',
            "SetEnv": f"HOME={folder}",  # keeps the user's shell from reading its start-up files
        }
        write_files(folder, {"config": "".join(f"{k} {v}\n" for k, v in settings.items())})
        if os.geteuid() == 0:  # an empty folder that sshd insists on, and its service would make
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
        start_daemon(self._workspace, "sshd", ["-D", "-e", "-f", folder / "config"], self.port)

    def url(self, repository):
        return f"ssh://{getpass.getuser()}@127.0.0.1:{self.port}{repository.folder}"

    def close(self):
        self._workspace.close()


def write_ssh_wrapper(folder):
    """An `ssh` for PATH that keeps the real one from adding test hosts to ~/.ssh/known_hosts."""
    ssh = shlex.quote(str(find("ssh")))
    script = f"""#!/bin/sh
case "$*" in *UserKnownHostsFile=*) exec {ssh} "$@" ;; esac
exec {ssh} -o UserKnownHostsFile=/dev/null "$@"
"""
    (write_files(folder, {"ssh": script}) / "ssh").chmod(0o755)
