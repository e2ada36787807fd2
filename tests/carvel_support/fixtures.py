"""The fixtures. Each lasts for the session, so give what you put on a server a name of its own."""

import os
from contextlib import closing

import pytest

from kubeloop.testing.certificates import Authority

from .git import SshServer, write_ssh_wrapper
from .keys import AgeKey, PgpKey
from .programs import find, search_path, why_missing
from .registry import Registry
from .web import WebServer

__all__ = [
    "age_key",
    "authority",
    "carvel_path",
    "pgp_key",
    "private_registry",
    "private_web",
    "registry",
    "require_programs",
    "ssh_server",
    "tls_registry",
    "tls_web",
    "web",
]


@pytest.fixture(scope="session")
def require_programs(require):
    """`require_programs("helm", "cue")` skips a test that lacks one, or in CI fails it."""

    def require_programs(*names):
        for name in names:
            require(find(name), why_missing(name))

    return require_programs


@pytest.fixture(scope="session")
def carvel_path(require_programs, tmp_path_factory):
    """The PATH to give a controller or a sidecar. It has vendir, ytt, kbld and kapp at least."""
    require_programs("vendir", "ytt", "kbld", "kapp")
    folder = tmp_path_factory.mktemp("bin")
    if find("ssh"):
        write_ssh_wrapper(folder)
    return f"{folder}{os.pathsep}{search_path()}"


@pytest.fixture(scope="session")
def authority():
    """Signs for every TLS server here. Its `certificate` is PEM, as bytes."""
    return Authority("carvel-test-ca")


@pytest.fixture(scope="session")
def web(tmp_path_factory):
    """A WebServer for files, Helm charts and git, over plain HTTP."""
    with closing(WebServer(tmp_path_factory.mktemp("web"))) as server:
        yield server


@pytest.fixture(scope="session")
def tls_web(tmp_path_factory, authority):
    with closing(WebServer(tmp_path_factory.mktemp("web"), authority=authority)) as server:
        yield server


@pytest.fixture(scope="session")
def private_web(tmp_path_factory, authority):
    """With TLS, and for USERNAME and PASSWORD only."""
    folder = tmp_path_factory.mktemp("web")
    with closing(WebServer(folder, authority=authority, password=True)) as server:
        yield server


@pytest.fixture(scope="session")
def ssh_server(require_programs):
    """`ssh_server.url(web.git_repository())` reaches that repository over ssh."""
    require_programs("git", "ssh", "ssh-keygen", "sshd")
    with closing(SshServer()) as server:
        yield server


@pytest.fixture(scope="session")
def registry(require_programs):
    """Plain HTTP. A test that stops a registry makes a Registry of its own."""
    require_programs("docker-registry")
    with closing(Registry()) as server:
        yield server


@pytest.fixture(scope="session")
def tls_registry(require_programs, authority):
    require_programs("docker-registry")
    with closing(Registry(authority=authority)) as server:
        yield server


@pytest.fixture(scope="session")
def private_registry(require_programs):
    """Plain HTTP, and for USERNAME and PASSWORD only."""
    require_programs("docker-registry")
    with closing(Registry(password=True)) as server:
        yield server


@pytest.fixture(scope="session")
def age_key(require_programs):
    require_programs("sops", "age-keygen")
    return AgeKey()


@pytest.fixture(scope="session")
def pgp_key(require_programs):
    require_programs("sops", "gpg", "gpgconf")
    return PgpKey()
