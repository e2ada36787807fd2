"""`kubeloop policy apply`."""

import io
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from builders import manifest

from kubeloop import Kind
from kubeloop.cmd.kubeloop import main
from kubeloop.cmd.kubeloop.policy.display import as_yaml
from kubeloop.cmd.kubeloop.policy.kinds import Kinds
from kubeloop.policy import KindSelector
from kubeloop.policy.documents import load_documents
from kubeloop.policy.yaml_reader import parse_yaml

TEAM = Path(__file__).parents[1] / "policy" / "fixtures" / "team"
ALL = "policy.yaml --resource resources.yaml --existing existing.yaml"
SUMMARY = "# 2 generated, 2 patched, 4 skipped, 0 errors\n"


@pytest.fixture
def apply(tmp_path, monkeypatch, capsys):
    """Runs the command in a copy of the fixtures, with further files by name."""
    monkeypatch.chdir(shutil.copytree(TEAM, tmp_path / "team"))

    def run(line=ALL, **files):
        for name, content in files.items():
            data = content if isinstance(content, bytes) else content.encode()
            Path(f"{name}.yaml").write_bytes(data)
        try:
            code = main(["policy", "apply", *line.split()])
        except SystemExit as error:
            code = error.code
        return SimpleNamespace(code=code, **capsys.readouterr()._asdict())

    return run


def labelling(value, **fields):
    """A policy that gives Pods the label `v`."""
    patch = {"patchStrategicMerge": {"metadata": {"labels": {"v": value}}}}
    rule = {"name": "r", "match": {"resources": {"kinds": ["Pod"]}}, "mutate": patch, **fields}
    return json.dumps(manifest(Kind("kyverno.io/v1", "ClusterPolicy"), "p", spec={"rules": [rule]}))


def test_it_shows_objects_and_diffs_and_why_the_other_rules_do_nothing(apply):
    run = apply()
    assert (run.code, run.err) == (0, "")
    for expected in (
        "# team/owned is passed over: it is a validate rule\n",
        "# team/quota on Namespace blue generates ResourceQuota blue/quota\n---\napiVersion: v1\n",
        "    since: '2024-01-02'\n",
        "# team/register on Namespace blue patches ConfigMap vault/teams\n",
        " data:\n+  blue: Zoë\n   red: Rui\n",
        "+    imagePullPolicy: Always\n",
        "# team/quota on Pod default/web is skipped: the kind is not Namespace\n",
    ):
        assert expected in run.out
    assert run.out.endswith(SUMMARY)


@pytest.mark.parametrize(
    "line",
    [
        "policy.yaml --resource=resources.yaml existing.yaml",
        "--resource resources.yaml --resource existing.yaml --operation CREATE policy.yaml",
        "--resource resources.yaml existing.yaml -- policy.yaml",
        ". --resource resources.yaml existing.yaml",
    ],
)
def test_files_may_follow_a_flag_and_a_folder_stands_for_its_files(apply, line):
    assert "# 2 generated, 2 patched, 12 skipped, 0 errors" in apply(line).out


def as_list(text):
    items = load_documents(text, source="")
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent="\t").encode()


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: f"---\n# nothing\n---\n{text}---\n".encode(),
        as_list,
    ],
)
def test_how_a_file_was_saved_makes_no_difference(apply, save):
    plain = apply()
    saved = {path.stem: save(path.read_text("utf-8")) for path in TEAM.glob("*.yaml")}
    assert apply(**saved) == plain


def test_a_dash_is_standard_input(apply, monkeypatch):
    data = (TEAM / "resources.yaml").read_bytes()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert apply(ALL.replace("resources.yaml", "-")).out.endswith(SUMMARY)


def test_a_bad_rule_is_named_with_its_file_and_field_and_spares_the_others(apply):
    run = apply(policy=(TEAM / "policy.yaml").read_text("utf-8").replace("|| '10'", "||"))
    assert run.code == 1
    assert run.err.startswith(
        "error: policy.yaml: policy team, rule quota: generate.data.spec.hard."
    )
    assert "generates Secret blue/pull" in run.out


def test_a_failure_while_running_names_its_trigger_and_spares_the_others(apply):
    run = apply("policy.yaml --resource resources.yaml")
    assert run.code == 1
    assert "the source Secret vault/pull does not exist (trigger Namespace blue)" in run.err
    assert run.out.endswith("# 1 generated, 1 patched, 4 skipped, 2 errors\n")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("resources", "a: [", "resources.yaml: line "),
        ("resources", "", "there is no object in resources.yaml"),
        ("resources", "apiVersion: v1", "resources.yaml: object 1: object missing required field"),
        ("resources", "{apiVersion: v1, kind: Pod}", "Pod: metadata.name is missing"),
        ("resources", "{apiVersion: v1, kind: Pod, metadata: [a]}", "metadata: expected a map"),
        (
            "resources",
            "{apiVersion: v1, kind: Pod, metadata: {name: a, labels: {v: 1.10}}}",
            "metadata.labels.v must be a string",
        ),
        ("resources", "{apiVersion: v1, kind: POD}", "the kind is spelt Pod"),
        ("resources", "{apiVersion: v1, kind: Pod.}", "is not a kind"),
        ("policy", "{apiVersion: v1, kind: Pod}", "no ClusterPolicy or Policy in policy.yaml"),
    ],
)
def test_an_unusable_file_is_one_line_with_its_name(apply, name, content, message):
    run = apply(**{name: content})
    assert run.code == 1
    assert message in run.err
    assert run.err.count("\n") == 1


def test_a_missing_file_is_named(apply):
    assert "nope.yaml: No such file" in apply("nope.yaml --resource resources.yaml").err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("policy.yaml", "no objects given"),
        ("--resource resources.yaml policy.yaml", "no policy given"),
        ("policy.yaml --resource", "flag needs an argument"),
        (f"{ALL} --set nothing", "NAME=VALUE"),
    ],
)
def test_bad_usage_exits_with_2(apply, line, message):
    run = apply(line)
    assert run.code == 2
    assert message in run.err


def test_an_entry_that_would_fetch_asks_for_its_value(apply):
    policy = labelling("{{ to_upper(a.b) }}", context=[{"name": "a", "apiCall": {"urlPath": "/x"}}])
    assert "context entry a: there is no cluster" in apply(policy=policy).err
    assert "+    v: GIVEN\n" in apply(f"{ALL} --set a.b=given").out
    assert (
        "+    v: FILE\n" in apply(f"{ALL} --values-file v.yaml", v="globalValues: {a.b: file}").out
    )


def test_a_config_map_among_the_files_is_read(apply):
    context = [{"name": "cm", "configMap": {"name": "teams", "namespace": "vault"}}]
    assert "+    v: Rui\n" in apply(policy=labelling("{{ cm.data.red }}", context=context)).out


def test_the_request_is_made_by_the_flags(apply):
    policy = labelling("{{ request.operation }}-{{ request.userInfo.username }}")
    line = f"{ALL} --operation UPDATE --userinfo user.yaml"
    assert (
        "+    v: UPDATE-ann\n" in apply(line, policy=policy, user="userInfo: {username: ann}").out
    )


def test_a_namespace_that_cannot_exist_is_a_warning(apply):
    run = apply(resources=(TEAM / "resources.yaml").read_text("utf-8").replace("blue", "Blue"))
    assert "team/quota on Namespace Blue: no namespace can be named 'Blue'" in run.err


def test_the_output_is_utf_8_in_any_locale(apply, monkeypatch):
    monkeypatch.setattr("sys.stdout", stdout := io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert apply().code == 0
    assert "Zoë".encode() in stdout.buffer.getvalue()


def test_a_mistyped_field_is_a_warning(apply):
    run = apply(policy=labelling("a", precondition=[]))
    assert run.code == 0
    assert "warning: policy.yaml: policy p, rule r: precondition: there is no such" in run.err


@pytest.mark.parametrize(
    "text",
    [
        "y",
        "N",
        "on",
        "1e3",
        "0o17",
        "017",
        "1_000",
        "~",
        "",
        "a\n b\n",
        "-.5",
        "+.5",
        "1e1_0",
        "-_1",
        ".inf",
        "a\x85b",
    ],
)
def test_printed_yaml_reads_back_the_same(text):
    assert parse_yaml(as_yaml({text: [text]})) == {text: [text]}


def test_the_scope_of_each_built_in_kind_is_what_a_real_server_says(kube_client):
    served = {resource.kind: resource.namespaced for resource in kube_client.discover().resources}
    known = {r.kind: r.namespaced for r in Kinds().select(KindSelector("*", "*", "*"))}
    shared = served.keys() & known.keys()
    assert len(shared) > 45
    assert {kind: known[kind] for kind in shared} == {kind: served[kind] for kind in shared}
