"""Reads and writes, on the real server."""

import copy
import logging
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubeloop import Client, Key, Kind, Stop
from kubeloop.client import (
    AlreadyExists,
    BadRequest,
    Conflict,
    Forbidden,
    Gone,
    Invalid,
    MethodNotAllowed,
    NamespaceTerminating,
    NotFound,
    RequestTooLarge,
    Unauthorized,
    UnsupportedMediaType,
    retry_on_conflict,
)
from kubeloop.machinery import SelectorError, Stopped
from kubeloop.testing import eventually

CONFIG_MAP, NAMESPACE = Kind("v1", "ConfigMap"), Kind("v1", "Namespace")
POD, ACCOUNT = Kind("v1", "Pod"), Kind("v1", "ServiceAccount")
DEPLOYMENT = Kind("apps/v1", "Deployment")
ROLE = Kind("rbac.authorization.k8s.io/v1", "Role")
POD_SPEC = {"containers": [{"name": "a", "image": "a"}, {"name": "b", "image": "b"}]}


@pytest.fixture(params=["built-in", "custom"])
def kind(request, gadget):
    return CONFIG_MAP if request.param == "built-in" else gadget


def test_an_object_is_created_read_replaced_and_deleted(kube_client, manifest, kind):
    wanted = manifest(kind, "a", data={"x": "ünï ✓"})
    untouched = copy.deepcopy(wanted)
    created = kube_client.create(wanted)
    assert wanted == untouched
    assert created.uid and created.kind == kind
    assert kube_client.get(kind, created.key) == kube_client.get(kind, str(created.key)) == created
    assert created["data"] == {"x": "ünï ✓"}

    created["data"]["x"] = "2"
    updated = kube_client.update(created)
    assert updated["data"] == {"x": "2"}
    assert updated.resource_version != created.resource_version

    assert kube_client.delete(kind, created.key) is None
    for verb in (kube_client.get, kube_client.delete):
        with pytest.raises(NotFound, match='"a" not found') as caught:
            verb(kind, created.key)
        assert (caught.value.code, caught.value.transient) == (404, False)


def test_the_two_kinds_of_409_are_told_apart(kube_client, manifest, kind):
    stale = kube_client.create(manifest(kind, "a"))
    with pytest.raises(AlreadyExists):
        kube_client.create(manifest(kind, "a"))
    kube_client.patch(kind, stale.key, {"data": {"x": "1"}})
    with pytest.raises(Conflict):
        kube_client.update(stale)
    with pytest.raises(Conflict):
        kube_client.patch(kind, stale.key, {"metadata": stale["metadata"]})


def test_the_server_can_choose_the_name(kube_client, manifest):
    created = kube_client.create(manifest(CONFIG_MAP, None, {"generateName": "job-"}))
    assert created.name.startswith("job-")


def test_a_cluster_scoped_kind_ignores_the_namespace(kube_client, kube_namespace):
    assert kube_client.get(NAMESPACE, Key("any", kube_namespace)).key == Key("", kube_namespace)


def test_pages_make_up_one_snapshot(kube_client, kube_namespace, manifest, kind):
    for name in "abcde":
        kube_client.create(manifest(kind, name))
    pages = kube_client.pages(kind, namespace=kube_namespace, page_size=2)
    first = next(pages)
    kube_client.create(manifest(kind, "z"))
    assert [[o.name for o in page] for page in (first, *pages)] == [["a", "b"], ["c", "d"], ["e"]]

    listed = kube_client.list(kind, namespace=kube_namespace, page_size=2)
    assert [obj.name for obj in listed] == list("abcdez")
    assert int(listed.resource_version) >= int(listed[-1].resource_version)
    assert {(obj["apiVersion"], obj["kind"]) for obj in listed} == {kind}


def test_an_expired_continue_token_is_gone(control_plane, kube_client, kube_namespace, manifest):
    for name in "abc":
        kube_client.create(manifest(CONFIG_MAP, name))
    pages = kube_client.pages(CONFIG_MAP, namespace=kube_namespace, page_size=1)
    next(pages)
    control_plane.compact()
    with pytest.raises(Gone):
        next(pages)


def test_list_starts_again_when_its_snapshot_expires(control_plane, kube_client, manifest):
    # The server warns about every page of this kind, which gives a moment between two pages.
    endpoints, pages = Kind("v1", "Endpoints"), []

    def after_a_page(warning):
        pages.append(warning)
        if len(pages) == 2:
            control_plane.compact()

    made = [kube_client.create(manifest(endpoints, name)) for name in "abcde"]
    with kube_client.fork(on_warning=after_a_page) as client:
        listed = client.list(endpoints, namespace=made[0].namespace, page_size=1)
    assert [obj.name for obj in listed] == list("abcde")
    assert len(pages) in (0, 4)  # two pages, the refusal, the whole; servers before 1.33 are silent


def test_selectors_are_applied_by_the_server(kube_client, kube_namespace, manifest, kind):
    for name, labels in {"a": {"tier": "web"}, "b": {"tier": "db"}, "c": {}}.items():
        kube_client.create(manifest(kind, name, {"labels": labels}))

    def names(**selectors):
        return [obj.name for obj in kube_client.list(kind, namespace=kube_namespace, **selectors)]

    assert names(label_selector="tier in (web, db)") == ["a", "b"]
    assert names(label_selector="tier!=web") == ["b", "c"]
    assert names(label_selector={"tier": "db"}) == ["b"]
    assert names(label_selector="tier=none") == []
    assert names(field_selector={"metadata.name": "c"}) == ["c"]
    assert names(field_selector={"metadata.name": "a,metadata.name=a"}) == []


def test_a_bad_selector_is_named(kube_client):
    with pytest.raises(SelectorError, match="tier in web"):
        kube_client.list(CONFIG_MAP, label_selector="tier in web")
    with pytest.raises(BadRequest, match=r"spec\.colour"):
        kube_client.list(CONFIG_MAP, field_selector="spec.colour=red")


def test_a_partial_object_cannot_replace_the_whole(kube_client, kube_namespace, manifest, kind):
    whole = kube_client.create(manifest(kind, "a", data={"x": "1"}))
    got = kube_client.get(kind, whole.key, metadata_only=True)
    (listed,) = kube_client.list(kind, namespace=kube_namespace, metadata_only=True)
    for partial in (got, listed, copy.deepcopy(got)):
        assert partial.partial and partial.kind == kind and "data" not in partial
        for write in (kube_client.update, kube_client.update_status):
            with pytest.raises(ValueError, match="Use patch"):
                write(partial)
    assert kube_client.get(kind, whole.key) == whole


def test_a_merge_patch_merges_maps_and_null_deletes(kube_client, manifest, kind):
    key = kube_client.create(manifest(kind, "a", data={"x": "1", "y": "2"})).key
    patched = kube_client.patch(kind, key, {"data": {"x": None, "z": "3"}})
    assert patched["data"] == {"y": "2", "z": "3"}


def test_a_json_patch_whose_test_fails_is_invalid(kube_client, manifest, kind):
    key = kube_client.create(manifest(kind, "a", data={"x": "1"})).key
    patch = [
        {"op": "test", "path": "/data/x", "value": "1"},
        {"op": "replace", "path": "/data/x", "value": "2"},
    ]
    assert kube_client.patch(kind, key, patch, type="json")["data"] == {"x": "2"}
    with pytest.raises(Invalid):
        kube_client.patch(kind, key, patch, type="json")


def test_a_strategic_patch_merges_lists_of_built_in_kinds_only(kube_client, manifest, gadget):
    key = kube_client.create(manifest(POD, "a", spec=POD_SPEC)).key
    patch = {"spec": {"containers": [{"name": "b", "image": "new"}]}}
    patched = kube_client.patch(POD, key, patch, type="strategic")
    assert [c["image"] for c in patched["spec"]["containers"]] == ["a", "new"]
    kube_client.create(manifest(gadget, "a"))
    with pytest.raises(UnsupportedMediaType):
        kube_client.patch(gadget, key, patch, type="strategic")


def test_apply_owns_what_it_names(kube_client, manifest, kind):
    kube_client.apply(manifest(kind, "a", data={"x": "1", "y": "2"}))
    applied = kube_client.apply(manifest(kind, "a", data={"x": "1"}))
    assert applied["data"] == {"x": "1"}
    assert [entry["manager"] for entry in applied["metadata"]["managedFields"]] == ["kubeloop"]
    assert kube_client.apply(applied)["data"] == {"x": "1"}  # although it has managedFields

    rival = manifest(kind, "a", data={"x": "2"})
    with pytest.raises(Conflict, match="kubeloop"):
        kube_client.apply(rival, field_manager="rival", force=False)
    assert kube_client.apply(rival, field_manager="rival")["data"] == {"x": "2"}


@pytest.mark.parametrize("verb", ["create", "apply"])
def test_an_owner_becomes_the_controller(kube_client, manifest, gadget, verb):
    owner, child = kube_client.create(manifest(gadget, "owner")), manifest(CONFIG_MAP, "a")
    (reference,) = getattr(kube_client, verb)(child, owner=owner)["metadata"]["ownerReferences"]
    assert (reference["uid"], reference["controller"]) == (owner.uid, True)
    assert "ownerReferences" not in child["metadata"]


def test_status_is_written_apart_from_the_rest(kube_client, manifest, gadget):
    obj = kube_client.create(manifest(gadget, "a", spec={"n": 1}))
    obj["spec"], obj["status"] = {"n": 2}, {"n": 2}
    obj = kube_client.update_status(obj)
    assert (obj["spec"], obj["status"]) == ({"n": 1}, {"n": 2})
    obj = kube_client.patch(gadget, obj.key, {"status": {"n": 3}}, subresource="status")
    assert obj["status"] == {"n": 3}
    obj = kube_client.apply(manifest(gadget, "a", status={"m": 4}), subresource="status")
    assert obj["status"] == {"n": 3, "m": 4}


def test_a_subresource_may_have_a_kind_of_its_own(kube_client, manifest):
    template = {"metadata": {"labels": {"a": "b"}}, "spec": POD_SPEC}
    spec = {"selector": {"matchLabels": {"a": "b"}}, "template": template}
    key = kube_client.create(manifest(DEPLOYMENT, "a", spec=spec)).key
    scale = kube_client.get(DEPLOYMENT, key, subresource="scale")
    assert scale.kind == Kind("autoscaling/v1", "Scale")
    scale["spec"]["replicas"] = 3
    kube_client.update_subresource(DEPLOYMENT, key, "scale", scale, field_manager="scaler")
    scaled = kube_client.get(DEPLOYMENT, key)
    assert scaled["spec"]["replicas"] == 3
    assert "scaler" in [entry["manager"] for entry in scaled["metadata"]["managedFields"]]

    scale = kube_client.get(DEPLOYMENT, key, subresource="scale")
    scale["spec"]["replicaz"] = 4
    with pytest.raises(BadRequest, match="replicaz"):
        kube_client.update_subresource(DEPLOYMENT, key, "scale", scale, field_validation="Strict")


def test_an_eviction_removes_the_pod(kube_client, manifest):
    key = kube_client.create(manifest(POD, "a", spec=POD_SPEC)).key
    eviction = manifest(Kind("policy/v1", "Eviction"), "a")
    kube_client.create_subresource(POD, key, "eviction", eviction, dry_run=True)
    assert kube_client.get(POD, key).deletion_timestamp is None
    kube_client.create_subresource(POD, key, "eviction", eviction)
    with pytest.raises(NotFound):
        kube_client.get(POD, key)


def test_delete_honours_its_preconditions(kube_client, manifest, kind):
    obj = kube_client.create(manifest(kind, "a"))
    for wrong in ({"uid": "another"}, {"uid": ""}, {"resource_version": "1"}):
        with pytest.raises(Conflict):
            kube_client.delete(kind, obj.key, **wrong)
    right = {"uid": obj.uid, "resource_version": obj.resource_version}
    assert kube_client.delete(kind, obj.key, **right) is None


def test_delete_returns_an_object_only_if_it_stays(kube_client, manifest, kind):
    held = kube_client.create(manifest(kind, "held", {"finalizers": ["kubeloop.test/hold"]}))
    assert kube_client.delete(kind, held.key).deletion_timestamp
    parent = kube_client.create(manifest(kind, "parent"))
    staying = kube_client.delete(kind, parent.key, propagation="Foreground")
    assert staying["metadata"]["finalizers"] == ["foregroundDeletion"]


def test_a_pod_stays_for_its_grace_period(kube_client, manifest):
    key = kube_client.create(manifest(POD, "a", spec={**POD_SPEC, "nodeName": "node"})).key
    staying = kube_client.delete(POD, key, grace_period=7)
    assert staying["metadata"]["deletionGracePeriodSeconds"] == 7
    assert kube_client.delete(POD, key, grace_period=0) is None


def test_a_dry_run_changes_nothing(kube_client, kube_namespace, manifest, kind):
    before = kube_client.create(manifest(kind, "a"))
    changed = {**before, "data": {"x": "1"}}
    answers = [
        kube_client.create(manifest(kind, "b", data={"x": "1"}), dry_run=True),
        kube_client.update(changed, dry_run=True),
        kube_client.patch(kind, before.key, {"data": {"x": "1"}}, dry_run=True),
        kube_client.apply(changed, dry_run=True),
    ]
    kube_client.delete(kind, before.key, dry_run=True)
    assert [answer["data"] for answer in answers] == [{"x": "1"}] * 4
    assert kube_client.list(kind, namespace=kube_namespace) == [before]


def test_each_warning_reaches_the_handler(kube_client, manifest):
    warnings = []
    with kube_client.fork(on_warning=warnings.append) as client:
        client.create(manifest(CONFIG_MAP, "a", größe=1, typo=2))
        client.create(manifest(CONFIG_MAP, "b", typo=2), field_validation="Ignore")
        with pytest.raises(BadRequest, match="typo"):
            client.create(manifest(CONFIG_MAP, "c", typo=2), field_validation="Strict")
    assert warnings == ['unknown field "größe"', 'unknown field "typo"']


def test_a_warning_is_logged_once_by_default(kube_client, manifest, caplog):
    for name in "ab":
        kube_client.create(manifest(CONFIG_MAP, name, typo=1))
    assert caplog.record_tuples == [
        ("kubeloop.client", logging.WARNING, 'the API server warns: unknown field "typo"')
    ]


def test_a_failing_warning_handler_does_not_hide_the_write(kube_client, manifest, caplog):
    with kube_client.fork(on_warning=lambda text: 1 / 0) as client:
        assert client.create(manifest(CONFIG_MAP, "a", typo=1)).uid
    assert "ZeroDivisionError" in caplog.text


def test_refusals_have_their_own_types(kube_client, kube_namespace, manifest):
    with pytest.raises(Invalid) as caught:
        kube_client.create(manifest(CONFIG_MAP, "Not_Valid"))
    assert caught.value.details["causes"][0]["field"] == "metadata.name"
    with pytest.raises(MethodNotAllowed):
        kube_client.list(Kind("authentication.k8s.io/v1", "TokenReview"))
    with pytest.raises(RequestTooLarge):
        kube_client.create(manifest(CONFIG_MAP, "a", data={"x": "x" * 3_200_000}))
    with pytest.raises(NotFound, match='namespaces "absent"'):
        kube_client.create(manifest(CONFIG_MAP, "a", {"namespace": "absent"}))

    assert kube_client.delete(NAMESPACE, kube_namespace).deletion_timestamp

    def refused():
        try:
            kube_client.create(manifest(CONFIG_MAP, "a"), dry_run=True)
        except NamespaceTerminating as error:
            return error

    assert isinstance(eventually(refused), Forbidden)


def test_missing_rbac_names_the_user_the_resource_and_the_cure(control_plane):
    with (
        Client.connect(control_plane.kubeconfig_for(user="nobody")) as client,
        pytest.raises(Forbidden, match=r'"nobody" cannot list resource "configmaps".*RBAC Role'),
    ):
        client.list(CONFIG_MAP)


def test_a_token_is_accepted_or_rejected_by_the_real_server(control_plane, kube_client, manifest):
    key = kube_client.create(manifest(ACCOUNT, "robot")).key
    token = kube_client.create_subresource(ACCOUNT, key, "token", {"spec": {}})["status"]["token"]
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    with Client.connect(control_plane.kubeconfig_for(token=token)) as client:
        assert client.create(review)["status"]["userInfo"]["username"].endswith(":robot")
    with (
        Client.connect(control_plane.kubeconfig_for(token="s3cret")) as client,
        pytest.raises(Unauthorized, match=r"rejected the credentials.*Check that the token"),
    ):
        client.create(review)


@pytest.mark.parametrize("name", ["a?watch=true", "a#b", "a b", "system:é+ü", "a;b=c&d", "..."])
def test_an_odd_name_stays_in_its_segment(kube_client, manifest, name):
    plain = kube_client.create(manifest(ROLE, "a"))
    odd = kube_client.create(manifest(ROLE, name))
    assert kube_client.get(ROLE, odd.key).uid == odd.uid
    kube_client.delete(ROLE, odd.key)
    assert kube_client.list(ROLE, namespace=plain.namespace) == [plain]


@pytest.mark.parametrize("bad", ["", ".", "..", "a/b", "a%2Fb"])
def test_what_cannot_be_a_segment_is_never_sent(connect, server, bad):
    client = connect()
    for key in (Key("ns", bad), Key(bad, "a")):
        with pytest.raises(ValueError, match=r"cannot be a name|needs a namespace"):
            client.delete(CONFIG_MAP, key)
    with pytest.raises(ValueError, match="cannot be a subresource"):
        client.get(CONFIG_MAP, "ns/a", subresource=bad)
    with pytest.raises(ValueError, match="cannot be an API version"):
        client.list(Kind(f"apps/{bad}", "Deployment"))
    assert server.seen == []


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda c: c.create({"metadata": {"name": "a"}}), ValueError, "apiVersion and a kind"),
        (lambda c: c.create({"apiVersion": "v1", "kind": "ConfigMap"}), ValueError, "namespace"),
        (lambda c: c.create("kind: ConfigMap"), TypeError, "must be a mapping"),
        (lambda c: c.get("ConfigMap", "ns/a"), TypeError, "expected a Kind"),
        (lambda c: c.patch(CONFIG_MAP, "ns/a", [{}]), TypeError, "type='json'"),
        (lambda c: c.patch(CONFIG_MAP, "ns/a", {}, type="json"), TypeError, "list of operations"),
        (lambda c: c.patch(CONFIG_MAP, "ns/a", {}, type="yaml"), ValueError, "not one of merge"),
        (lambda c: c.request("GET", "version"), ValueError, "must begin with '/'"),
        (lambda c: c.request("GET", "/api/../version"), ValueError, "no '.' or '..'"),
        (lambda c: c.request("GET", "/a%3Fb/../version"), ValueError, "no '.' or '..'"),
        (lambda c: c.fork(timeout=0), ValueError, "timeout must be a positive"),
        (lambda c: c.fork(qps=0), ValueError, "above 0"),
        (lambda c: c.fork(timeuot=1), TypeError, "no option 'timeuot'"),
    ],
)
def test_misuse_is_explained_and_nothing_is_sent(connect, server, call, error, message):
    with pytest.raises(error, match=message):
        call(connect())
    assert server.seen == []


def test_retry_on_conflict_loses_no_update(kube_client, manifest):
    key = kube_client.create(manifest(CONFIG_MAP, "a", data={"n": "0"})).key

    def increment():
        obj = kube_client.get(CONFIG_MAP, key)
        obj["data"]["n"] = str(int(obj["data"]["n"]) + 1)
        return int(kube_client.update(obj)["data"]["n"])

    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda _: retry_on_conflict(increment, attempts=30), range(20))
        assert sorted(results) == list(range(1, 21))


@pytest.mark.parametrize(("error", "calls"), [(Conflict, 3), (AlreadyExists, 1)])
def test_retry_on_conflict_is_bounded_and_retries_nothing_else(error, calls):
    made = []

    def work():
        made.append(error)
        raise error

    with pytest.raises(error):
        retry_on_conflict(work, attempts=3)
    assert len(made) == calls


def test_retry_on_conflict_heeds_its_stop():
    stop = Stop()

    def work():
        stop.set()
        raise Conflict

    with pytest.raises(Stopped):
        retry_on_conflict(work, stop=stop)


def test_a_missing_subresource_does_not_pass_for_a_missing_object(config_maps):
    with pytest.raises(MethodNotAllowed, match="v1 ConfigMap has no subresource 'status'"):
        config_maps.client.update_status(config_maps.create("a"))
