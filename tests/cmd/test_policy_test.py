"""`kubeloop policy test`."""

import json
import shutil
from pathlib import Path

import pytest
from builders import crd, manifest

from kubeloop import Kind
from kubeloop.cmd.kubeloop import main

TEAM = Path(__file__).parents[1] / "policy" / "fixtures" / "team"
PASSED, FAILED = "1 passed, 0 failed, 0 skipped", "0 passed, 1 failed, 0 skipped"
POD = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}}
PODS = {"resources": {"kinds": ["Pod"]}}


@pytest.fixture
def run(capsys):
    def run(*folders):
        code = main(["policy", "test", *map(str, folders)])
        out, err = capsys.readouterr()
        return code, out.splitlines()[-1], out + err

    return run


@pytest.fixture
def team(tmp_path):
    return shutil.copytree(TEAM, tmp_path / "team")


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new), "utf-8")


def policy(*rules, name="p", **spec):
    return manifest(Kind("kyverno.io/v1", "ClusterPolicy"), name, spec={"rules": [*rules], **spec})


def setting(value, name="r", **fields):
    return {"name": name, "match": PODS, "mutate": {"patchStrategicMerge": {name: value}}, **fields}


@pytest.fixture
def one_row(tmp_path, run):
    """Runs a test of one row on the Pod `web`. Further files are given by name."""

    def one_row(policies, row=(), suite=(), **files):
        row = {"policy": "p", "rule": "r", "resources": ["web"], "result": "pass", **dict(row)}
        if "patched" in files:
            row = {"patchedResources": "patched", **row}
        test = {"policies": ["policies"], "resources": ["pod"], "results": [row], **dict(suite)}
        files = {"pod": POD, "policies": policies, "kyverno-test.yaml": test, **files}
        for name, content in files.items():
            documents = content if isinstance(content, list) else [content]
            (tmp_path / name).write_text("\n---\n".join(map(json.dumps, documents)))
        return run(tmp_path)[1:]

    return one_row


def test_hidden_folders_are_searched_and_other_rule_types_are_skipped(run):
    code, last, output = run(TEAM, TEAM / ".kyverno-test")
    assert (code, last) == (0, "5 passed, 0 failed, 1 skipped")
    assert "a validate rule is passed over" in output


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('pods: "20"', "pods: 20"),
        ("token: bm9uZQ==", "token: b3RoZXI="),
        ("  red: Rui\n", ""),
        ("imagePullPolicy: Always", "imagePullPolicy: Never"),
        ("name: quota", "name: other"),
    ],
)
def test_a_tampered_expected_file_fails_its_row(run, team, old, new):
    edit(team / ".kyverno-test" / "expected.yaml", old, new)
    assert run(team)[:2] == (1, "4 passed, 1 failed, 1 skipped")


def test_finding_no_test_is_a_failure(run, tmp_path):
    assert run(tmp_path)[:2] == (1, "0 passed, 0 failed, 0 skipped")
    assert run(TEAM, tmp_path / "mistyped")[0] == 1


@pytest.mark.parametrize("content", ["results: [", "results: [{rule: r}]", "result: []"])
def test_a_broken_test_file_fails_and_spares_the_others(run, team, content):
    (team / "kyverno-test.yaml").write_text(content)
    assert run(team)[:2] == (1, "5 passed, 1 failed, 1 skipped")


def test_the_test_files_may_have_another_name(run, team):
    (team / ".kyverno-test" / "kyverno-test.yaml").rename(team / ".kyverno-test" / "cases.yaml")
    assert run("--file-name=cases.yaml", team)[:2] == (0, "5 passed, 0 failed, 1 skipped")


def test_a_missing_input_fails_every_row(run, team):
    (team / "resources.yaml").unlink()
    code, last, output = run(team)
    assert (code, last) == (1, "0 passed, 6 failed, 0 skipped")
    assert "resources.yaml: No such file" in output


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"policy": "other"}, "there is no policy other"),
        ({"rule": "other", "patchedResources": ""}, "has no rule other"),
        ({"resources": ["other"], "patchedResources": ""}, "there is no other among"),
        ({"resources": ["elsewhere/web"], "patchedResources": ""}, "there is no web among"),
        ({"result": None}, "the row has no result"),
        ({"result": "skip"}, "expected skip, and got pass"),
        ({"result": "fail"}, "expected fail, and got pass"),
        ({"patchedResources": "nope"}, "nope: No such file"),
    ],
)
def test_a_row_that_does_not_hold_says_why(one_row, row, message):
    last, output = one_row(policy(setting(1)), row, patched=POD | {"r": 1})
    assert last == FAILED
    assert message in output


def test_a_rule_that_does_not_match_has_not_passed(one_row):
    last, output = one_row(policy(setting(1, exclude=PODS)))
    assert last == FAILED
    assert "expected pass, and got skip: it is excluded" in output


def test_pass_of_a_rule_that_does_not_match_is_accepted_only_if_its_file_is_right(one_row):
    policies = policy(setting(1, exclude=PODS), setting(1, "s"))
    last, output = one_row(policies, patched=POD | {"s": 1})
    assert (last, "accepted as by Kyverno" in output) == (PASSED, True)
    assert one_row(policies, patched=POD | {"r": 1, "s": 1})[0] == FAILED
    assert one_row(policies, patched=POD | {"metadata": {"name": "other"}, "s": 1})[0] == FAILED


@pytest.mark.parametrize("row", [{"resources": ["old/web"]}, {"rule": "old"}, {"policy": "old/p"}])
def test_a_row_with_a_stale_name_stands_or_falls_with_its_file(one_row, row):
    assert one_row(policy(setting(1)), row, patched=POD | {"r": 1})[0] == PASSED
    assert one_row(policy(setting(1)), row, patched=POD | {"r": 2})[0] == FAILED


def test_of_several_objects_with_one_name_the_file_may_hold_some(one_row):
    twin, stray = (POD | {"metadata": {"name": name, "namespace": "b"}} for name in ("web", "wbe"))
    for documents, last in (([POD], PASSED), ([POD, twin], PASSED), ([POD, stray], FAILED)):
        patched = [document | {"r": 1} for document in documents]
        assert one_row(policy(setting(1)), pod=[POD, twin], patched=patched)[0] == last


def test_the_file_is_not_needed_for_an_object_that_does_not_match(one_row):
    row = {"result": "skip", "patchedResources": "nope"}
    assert one_row(policy(setting(1, exclude=PODS)), row)[0] == PASSED


def test_a_skipped_object_is_compared_only_if_the_file_holds_it(one_row):
    policies = policy(setting(1, preconditions={"any": []}))
    other = POD | {"metadata": {"name": "other"}}
    assert one_row(policies, {"result": "skip"}, patched=other)[0] == PASSED
    assert one_row(policies, {"result": "skip"}, patched=POD | {"r": 1})[0] == FAILED


def test_a_generate_rule_that_fails_may_be_expected_to_skip_and_a_mutate_rule_may_not(one_row):
    unknown = [{"key": "{{ request.object.nope }}", "operator": "Equals", "value": 1}]
    generate = {"apiVersion": "v1", "kind": "Namespace", "name": "n"}
    rule = {"name": "r", "match": PODS, "preconditions": unknown, "generate": generate}
    last, output = one_row(policy(rule), {"result": "skip"})
    assert (last, 'Unknown key "nope"' in output) == (PASSED, True)
    assert one_row(policy(rule))[0] == FAILED
    assert one_row(policy(setting(1, preconditions=unknown)), {"result": "skip"})[0] == FAILED


def test_a_document_without_a_kind_is_passed_over(one_row):
    last, output = one_row(policy(setting(1)), pod=[{"note": 1}, POD])
    assert (last, "object 1 has no kind" in output) == (PASSED, True)


def test_a_map_among_the_values_adds_to_the_one_that_is_there(one_row):
    suite = {"values": {"globalValues": {"request.object.metadata": {"uid": "u"}}}}
    rule = setting("{{ request.object.metadata.[name, uid] }}")
    assert one_row(policy(rule), (), suite, patched=POD | {"r": ["web", "u"]})[0] == PASSED


def test_a_mismatch_or_an_error_can_be_what_is_expected(one_row):
    assert one_row(policy(setting(1)), {"result": "fail"}, patched=POD | {"r": 2})[0] == PASSED
    assert one_row(policy(setting("{{ request.nope }}")), {"result": "error"})[0] == PASSED


def test_a_refused_rule_fails_its_rows_with_the_problem(one_row):
    last, output = one_row(policy(setting("{{ nope }}")), {"result": "skip"})
    assert last == FAILED
    assert "policy p, rule r: mutate.patchStrategicMerge.r: " in output


def test_the_rows_of_other_policy_kinds_are_skipped(one_row):
    other = policy() | {"apiVersion": "policies.kyverno.io/v1", "kind": "ValidatingPolicy"}
    assert one_row(other)[0] == "0 passed, 0 failed, 1 skipped"


def test_the_old_field_names_work(one_row):
    row = {"resources": None, "result": None, "patchedResources": None}
    row |= {"resource": "web", "namespace": "default", "patchedResource": "patched"}
    for status, expected, last in (("pass", 1, PASSED), ("pass", 2, FAILED), ("skip", 1, FAILED)):
        files = {"patched": POD | {"r": expected}}
        assert one_row(policy(setting(1)), row | {"status": status}, **files)[0] == last


def test_the_expected_object_has_the_whole_policy_and_the_earlier_ones_applied(one_row):
    policies = [
        policy(setting(1, "earlier"), name="o"),
        policy(setting("{{ request.object.earlier }}"), setting("{{ request.object.r }}", "s")),
        policy(setting(1, "later"), name="q"),
    ]
    assert one_row(policies, patched=POD | {"earlier": 1, "r": 1, "s": 1})[0] == PASSED


def test_apply_rules_one_stops_after_the_first_rule_that_applies(one_row):
    rules = [setting(1, "a", exclude=PODS), setting(1), setting(1, "b")]
    assert one_row(policy(*rules, applyRules="One"), patched=POD | {"r": 1})[0] == PASSED


def test_a_rules_name_stands_for_its_autogen_copies(one_row):
    job = POD | {"apiVersion": "batch/v1", "kind": "Job"}
    patched = job | {"spec": {"template": {"r": 1}}}
    assert one_row(policy(setting(1)), pod=job, patched=patched)[0] == PASSED


@pytest.mark.parametrize("inline", [False, True])
def test_values_go_from_global_to_resource_to_rule(one_row, inline):
    values = {
        "globalValues": {"v.a": "global", "v.b": "global", "v.c": "global"},
        "policies": [
            {
                "name": "p",
                "resources": [
                    {"name": "web", "values": {"v.b": "resource", "v.c": "resource"}},
                    {"name": "other", "values": {"v.a": "other"}},
                ],
                "rules": [{"name": "r", "values": {"v.c": "rule"}}],
            }
        ],
    }
    suite = {"values": values} if inline else {"variables": "values"}
    patched = POD | {"r": {"a": "global", "b": "resource", "c": "rule"}}
    rule = setting("{{ v }}", context=[{"name": "v", "configMap": {"name": "v"}}])
    assert one_row(policy(rule), (), suite, values=values, patched=patched)[0] == PASSED


def test_foreach_values_go_by_position(one_row):
    loop = {"list": "`[0, 0]`", "patchStrategicMerge": {"k{{ elementIndex }}": "{{ v }}"}}
    rules = [{"name": "r", "foreachValues": {"v": ["a", "b"]}}]
    suite = {"values": {"policies": [{"name": "p", "rules": rules}]}}
    rule = setting(1, mutate={"foreach": [loop]})
    assert one_row(policy(rule), (), suite, patched=POD | {"k0": "a", "k1": "b"})[0] == PASSED


def test_an_entry_without_a_value_is_undefined(one_row):
    rule = setting("{{ v.a || 'none' }}", context=[{"name": "v", "apiCall": {"urlPath": "/x"}}])
    assert one_row(policy(rule), patched=POD | {"r": "none"})[0] == PASSED


@pytest.mark.parametrize(
    ("resources", "values"),
    [
        ({"operations": ["UPDATE"]}, {"globalValues": {"request.operation": "UPDATE"}}),
        (
            {"namespaceSelector": {"matchLabels": {"a": "b"}}},
            {"namespaceSelector": [{"name": "default", "labels": {"a": "b"}}]},
        ),
        (
            {"namespaceSelector": {"matchLabels": {"a": "b"}}},
            {"namespaces": [{"metadata": {"name": "default", "labels": {"a": "b"}}}]},
        ),
        (
            {"kinds": ["Node/part"]},
            {
                "subresources": [
                    {
                        "subresource": {"name": "nodes/part", "kind": "Pod", "version": "v1"},
                        "parentResource": {"name": "nodes", "kind": "Node", "version": "v1"},
                    }
                ]
            },
        ),
    ],
)
def test_values_decide_what_matches(one_row, resources, values):
    policies = policy(setting(1, match={"resources": {"kinds": ["Pod"], **resources}}))
    assert one_row(policies, {"result": "skip"})[0] == PASSED
    assert one_row(policies, (), {"values": values})[0] == PASSED


def test_user_info_is_the_requester(one_row):
    policies = policy(setting(1, exclude={"clusterRoles": ["admin"]}))
    files = {"user": {"kind": "UserInfo", "clusterRoles": ["admin"]}}
    assert one_row(policies, {"result": "skip"}, {"userinfo": "user"}, **files)[0] == PASSED


def test_user_info_that_names_nobody_leaves_the_requester_unknown(one_row):
    policies = policy(setting(1, match=PODS | {"clusterRoles": ["admin"]}))
    assert one_row(policies, (), {"userinfo": "user"}, user={"kind": "UserInfo"})[0] == PASSED


def test_an_exception_makes_a_skip(one_row):
    spec = {"exceptions": [{"policyName": "p", "ruleNames": ["r"]}], "match": PODS}
    exception = POD | {"apiVersion": "kyverno.io/v2", "kind": "PolicyException", "spec": spec}
    suite = {"exceptions": ["e"]}
    assert one_row(policy(setting(1)), {"result": "skip"}, suite, e=exception)[0] == PASSED


@pytest.mark.parametrize("scope_from", ["crd", "rule"])
def test_a_custom_kind_can_be_cluster_scoped(one_row, scope_from):
    made = {"apiVersion": "a.test/v1", "kind": "Zone", "metadata": {"name": "z"}}
    generate = {"apiVersion": "a.test/v1", "kind": "Zone", "name": "z"}
    files = {"made": made, "pod": [POD]}
    if scope_from == "crd":
        generate["namespace"] = "ignored"
        files["pod"].append(crd(Kind("a.test/v1", "Zone"), scope="Cluster"))
    rule = {"name": "r", "match": PODS, "generate": generate}
    assert one_row(policy(rule), {"generatedResource": "made"}, **files)[0] == PASSED


def test_policies_of_the_sort_that_people_write_pass(run):
    code, last, output = run(TEAM.parent / "everyday")
    assert (code, last) == (0, "20 passed, 0 failed, 0 skipped"), output
    assert "accepted" not in output


def test_kyvernos_own_cases_pass(run, corpus):
    code, last, output = run(corpus / "kyverno" / "offline")
    assert (code, last) == (0, "104 passed, 0 failed, 0 skipped"), output
