"""Finding, merging and reading kubeconfigs. No request is made."""

import json
import os

import pytest
import yaml

from kubeloop import Client
from kubeloop.client import ConfigError

TEXT = """\
# für Tests
current-context: {name}
contexts:
- name: {name}
  context: {{cluster: shared, namespace: {name}}}
clusters:
- name: shared
  cluster:
    server: https://{name}.test
users: null
"""


@pytest.fixture
def write(tmp_path):
    def write(name, content=None):
        path = tmp_path / name
        path.write_bytes(TEXT.format(name=name).encode() if content is None else content)
        return path

    return write


def test_the_argument_beats_the_variable_which_beats_home(write, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(ConfigError, match=r"no cluster is configured.*Name a kubeconfig"):
        Client.connect()
    (tmp_path / ".kube").mkdir()
    write("home").rename(tmp_path / ".kube/config")
    assert Client.connect().server == "https://home.test"
    monkeypatch.setenv("KUBECONFIG", str(write("variable")))
    assert Client.connect().server == "https://variable.test"
    assert Client.connect(write("argument")).server == "https://argument.test"

    with pytest.raises(ConfigError, match=r"cannot read .*absent.*Check the path"):
        Client.connect(tmp_path / "absent")
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    with pytest.raises(ConfigError, match=r"no file in KUBECONFIG .*absent"):
        Client.connect()


def test_the_first_file_to_say_something_wins(write, tmp_path, monkeypatch):
    files = [tmp_path / "absent", "", write("empty", b""), write("one"), write("two")]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    assert Client.connect().namespace == "one"
    client = Client.connect(context="two")
    assert (client.namespace, client.server) == ("two", "https://one.test")
    with pytest.raises(ConfigError, match=r"no context named 'x'\. Its contexts are: one, two"):
        Client.connect(context="x")


def test_a_path_is_relative_to_the_file_that_holds_it(write_kubeconfig, tmp_path, monkeypatch):
    (folder := tmp_path / "users").mkdir()
    (folder / "config").write_text("users: [{name: u, user: {tokenFile: token}}]")
    monkeypatch.setenv("KUBECONFIG", f"{folder / 'config'}{os.pathsep}{write_kubeconfig()}")
    with pytest.raises(ConfigError, match=f"cannot read the token file {folder}/token"):
        Client.connect()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("as_json", [False, True])
def test_a_file_is_read_however_it_was_saved(write, encoding, newline, as_json):
    text = TEXT.format(name="0123")
    if as_json:
        text = json.dumps(yaml.load(text, yaml.BaseLoader) | {"users": None}, indent="\t")
    mark = "\ufeff" if encoding == "utf-16-be" else ""
    client = Client.connect(write("config", (mark + text).replace("\n", newline).encode(encoding)))
    assert (client.server, client.namespace) == ("https://0123.test", "0123")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"# nothing\n", "it is empty"),
        (b"a: b\ntoken: s3cret: x\n", "line 2 of config is not valid YAML"),
        (b"\x80s3cret", "not YAML text"),
        (b"s3cret", "not shaped like a kubeconfig"),
        (b"clusters: {name: s3cret}", r"not shaped like a kubeconfig.*\$.clusters"),
        (b"contexts: [{name: a}]", "no current-context.*use-context"),
        (
            b"{current-context: a, contexts: [{name: a, context: {cluster: b}}]}",
            "cluster named 'b'",
        ),
    ],
)
def test_a_bad_file_is_named_and_not_quoted(write, content, message):
    path = write("config", content)
    with pytest.raises(ConfigError, match=message) as caught:
        Client.connect(path)
    said = str(caught.value)
    assert str(path) in said and "s3cret" not in said and "\n" not in said


@pytest.mark.parametrize(
    ("user", "cluster", "message"),
    [
        ({}, {"server": None}, "has no server"),
        ({}, {"server": "ftp://a.test"}, "not a URL like"),
        ({}, {"server": "https://a.test:port"}, "not a URL like"),
        ({}, {"server": "https://a..test"}, "not a URL like"),
        ({}, {"proxy-url": "ftp://a.test"}, "proxy's URL"),
        ({}, {"insecure-skip-tls-verify": True}, "remove one"),
        ({}, {"certificate-authority-data": "DATA+OMITTED!"}, "authority-data is not base64"),
        ({"client-key-data": "YQ=="}, {}, "both a client-certificate and a client-key"),
        ({"as-groups": ["a"]}, {}, "need `as`"),
        ({"auth-provider": {"name": "gcp"}}, {}, "exec plugin"),
        ({"exec": {"command": "a", "apiVersion": "v1alpha1"}}, {}, "it must be"),
        ({"exec": {"args": []}}, {}, "user 'u' is malformed.*command"),
    ],
)
def test_a_bad_entry_is_named_with_a_cure(connect, user, cluster, message):
    with pytest.raises(ConfigError, match=message):
        connect(user, cluster)
