"""Real programs and loopback servers for the tests of kapp-controller and its stages.

In a conftest.py: `from carvel_support.fixtures import *  # noqa: F403`. That module lists the
fixtures. Wherever `files` is taken, it is a folder, or a mapping of paths to text, bytes or a Link.
"""

from .files import Link, tar_of, write_files, zip_of
from .git import GitRepository, SshServer
from .keys import AgeKey, PgpKey
from .programs import call, find, search_path
from .registry import Registry
from .web import PASSWORD, USERNAME, WebServer

__all__ = [
    "PASSWORD",
    "USERNAME",
    "AgeKey",
    "GitRepository",
    "Link",
    "PgpKey",
    "Registry",
    "SshServer",
    "WebServer",
    "call",
    "find",
    "search_path",
    "tar_of",
    "write_files",
    "zip_of",
]
