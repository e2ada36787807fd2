"""Patches, cipher names and options, which need no cluster."""

import copy
import ssl
import subprocess
import sys

import pytest

from kubeloop.client import ApiError
from kubeloop.controllers.carvel.apiserver import ApiServerOptions, parse_cipher_suites
from kubeloop.controllers.carvel.apiserver.ciphers import openssl_names
from kubeloop.controllers.carvel.apiserver.patches import json_patch, strategic_patch

ONE, TWO = {"uid": "1", "name": "one"}, {"uid": "2", "name": "two"}
METADATA = {"finalizers": ["a", "b"], "ownerReferences": [ONE, TWO], "labels": {"x": "1", "y": "2"}}


@pytest.mark.parametrize(
    ("patch", "changed"),
    [
        ({"labels": {"x": None, "z": "3"}}, {"labels": {"y": "2", "z": "3"}}),
        ({"labels": {"$patch": "replace", "z": "3"}}, {"labels": {"z": "3"}}),
        ({"labels": {"$patch": "delete"}}, {"labels": {}}),
        ({"labels": {"$retainKeys": ["y", "z"], "z": "3"}}, {"labels": {"y": "2", "z": "3"}}),
        ({"finalizers": ["b", "c"]}, {"finalizers": ["a", "b", "c"]}),
        ({"$deleteFromPrimitiveList/finalizers": ["a"]}, {"finalizers": ["b"]}),
        (
            {"$setElementOrder/finalizers": ["c", "b", "a"], "finalizers": ["c"]},
            {"finalizers": ["c", "b", "a"]},
        ),
        (
            {"ownerReferences": [{"uid": "2", "name": "new"}]},
            {"ownerReferences": [ONE, {"uid": "2", "name": "new"}]},
        ),
        ({"ownerReferences": [{"uid": "1", "$patch": "delete"}]}, {"ownerReferences": [TWO]}),
        ({"ownerReferences": [{"$patch": "replace"}, TWO]}, {"ownerReferences": [TWO]}),
    ],
)
def test_a_strategic_patch_follows_its_directives(patch, changed):
    obj = {"metadata": copy.deepcopy(METADATA), "spec": {"licenses": ["a"]}}

    result = strategic_patch(obj, {"metadata": patch, "spec": {"licenses": ["b"]}})

    assert result == {"metadata": {**METADATA, **changed}, "spec": {"licenses": ["b"]}}
    assert obj["metadata"] == METADATA


@pytest.mark.parametrize(
    ("apply", "patch", "code"),
    [
        (strategic_patch, {"$patch": "shuffle"}, 400),
        (strategic_patch, {"metadata": {"ownerReferences": [{"name": "no uid"}]}}, 400),
        (strategic_patch, {"$retainKeys": "metadata"}, 400),
        (json_patch, {"op": "add"}, 400),
        (json_patch, [{"op": "test", "path": "/metadata/labels/x", "value": "2"}], 422),
        (json_patch, [{"op": "remove", "path": "/absent"}], 422),
        (json_patch, [{"op": "copy", "path": "/a"}], 422),
        (json_patch, [{"op": "copy", "path": "/a", "from": 1}], 422),
        (json_patch, [{"op": "add", "path": 1, "value": 1}], 422),
        (
            json_patch,
            [{"op": "copy", "from": "/metadata", "path": f"/metadata/{n}"} for n in range(60)],
            413,
        ),
        (json_patch, [{"op": "add", "path": "/a", "value": 1}] * 10_001, 413),
    ],
)
def test_a_patch_that_cannot_be_applied_is_the_callers_fault(apply, patch, code):
    with pytest.raises(ApiError) as caught:
        apply({"metadata": METADATA}, patch)
    assert caught.value.code == code


def test_gos_cipher_names_become_the_same_suites_in_openssl():
    registered = {
        "TLS_RSA_WITH_AES_128_CBC_SHA": 0x002F,
        "TLS_RSA_WITH_AES_256_GCM_SHA384": 0x009D,
        "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA": 0xC00A,
        "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256": 0xC027,
        "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256": 0xC02F,
        "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305": 0xCCA8,
        "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256": 0xCCA9,
    }
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_ciphers(":".join(openssl_names(parse_cipher_suites(" , ".join(registered)))))

    chosen = [c["id"] & 0xFFFF for c in context.get_ciphers() if c["protocol"] != "TLSv1.3"]
    assert chosen == list(registered.values())
    assert parse_cipher_suites(" ") == ()


@pytest.mark.parametrize("name", ["AES128-SHA", "TLS_RSA_WITH_CHACHA20_POLY1305", ""])
def test_an_unknown_cipher_is_named(name):
    with pytest.raises(ValueError, match=f"Cipher suite {name} not supported or doesn't exist"):
        parse_cipher_suites(f"TLS_AES_128_GCM_SHA256,{name}")


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"port": 70000}, "port"),
        ({"system_namespace": ""}, "system_namespace"),
        ({"max_watches": 0}, "max_watches"),
        ({"cipher_suites": ("none",)}, "Cipher suite none"),
    ],
)
def test_unusable_options_are_refused_at_once(change, complaint):
    with pytest.raises(ValueError, match=complaint):
        ApiServerOptions(**{"port": 8443, "system_namespace": "a", **change})


def test_without_the_extra_only_making_a_server_fails():
    script = (
        "import sys; sys.modules.update(cheroot=None, jsonpatch=None)\n"
        "from kubeloop.controllers.carvel.apiserver import ApiServer, validation\n"
        "ApiServer(None, None, None)"
    )
    done = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True)
    assert "Install kubeloop[carvel]" in done.stderr.splitlines()[-1]
