import base64
import hashlib
import json
from contextlib import closing

import pytest
import yaml
from carvel_support import PASSWORD, USERNAME, Link, Registry, call, tar_of, zip_of

from kubeloop import Stop
from kubeloop.delivery.fetch import Fetcher
from kubeloop.delivery.network import Network

EXIT_1 = "Fetching resources: Error (see .status.usefulErrorMessage for details)"
HINT = "(hint: The CA Certificate from URL is unknown/invalid."
LOGIN = {"username": USERNAME, "password": PASSWORD}


@pytest.fixture
def fetch(sidecar, kube_client, dirs, make_app):
    """Fetches the entries, and returns the result and the files that templates would see."""
    app = make_app()

    def fetch(*entries, read=kube_client.get, pause=0.0, stop=None, **options):
        fetcher = Fetcher(sidecar, read, dirs, retry_pause=pause)
        with dirs.new() as work:
            result = fetcher.fetch(app, entries, work, stop or Stop(), **options)
            paths = (path for path in result.directory.rglob("*") if path.is_file())
            return result, {str(p.relative_to(result.directory)): p.read_text() for p in paths}

    fetch.drop_cache = lambda: Fetcher(sidecar, kube_client.get, dirs).drop_cache(app)
    return fetch


@pytest.fixture
def fetched(fetch):
    def fetched(*entries, **options):
        result, files = fetch(*entries, **options)
        assert (result.error, result.exit_code) == ("", 0), result.stderr
        return files

    return fetched


@pytest.fixture
def trust(sidecar, authority):
    return lambda: sidecar.configure(Network(ca_certs=authority.certificate.decode()), Stop())


@pytest.fixture
def repository(web, require_programs):
    require_programs("git")
    return web.git_repository()


def inline(**paths):
    return {"inline": {"paths": paths}}


def locked(result):
    return yaml.safe_load(result.stdout[result.stdout.index("apiVersion") :].split("\n\n")[0])


def test_a_lone_entry_is_the_root_and_others_lie_under_their_index_or_path(fetched):
    assert fetched(inline(a="1")) == {"a": "1"}
    assert fetched({**inline(a="1"), "path": "/x/y"}) == {"x/y/a": "1"}
    assert fetched({**inline(a="1"), "path": "x"}, inline(b="2")) == {"x/a": "1", "1/b": "2"}


def test_inline_text_arrives_unchanged(fetched):
    text = 'a\n---\n"é" \\ 😀 \x85 \u2028 \x01 \ufeff #'
    assert fetched(inline(a=text)) == {"a": text}


def test_inline_objects_overwrite_paths_in_order(fetched, secret, config_maps):
    config_maps.create("files", data={"a": "from the map", "b": "from the map"})
    sources = [
        {"configMapRef": {"name": "files"}},
        {"secretRef": secret({"b": "from the secret"})},
        {"configMapRef": {"name": "files", "directoryPath": "sub"}},
    ]
    files = fetched({"inline": {"paths": {"a": "literal"}, "pathsFrom": sources}})
    assert (files["a"], files["b"]) == ("from the map", "from the secret")
    assert files["sub/b"] == "from the map"


@pytest.mark.parametrize(
    ("entries", "error"),
    [
        ([], "Expected at least one fetch option"),
        ([inline(a=""), {}], "Fetching (1): Unsupported way to fetch templates"),
        ([{**inline(a=""), "path": "../up"}], "Fetching (0): Invalid path: ../up"),
        ([{**inline(a=""), "path": "a/.."}], "Fetching (0): Invalid path: a/.."),
        ([{**inline(a=""), "path": "/"}], "Fetching (0): Invalid path: /"),
        ([{"http": {"subPath": "a/../.."}}], "Fetching (0): Invalid path: a/../.."),
        ([{"git": {"url": "--help"}}], "Fetching (0): Invalid git.url '--help'"),
        ([{"git": {"ref": "--help"}}], "Fetching (0): Invalid git.ref '--help'"),
        ([{"git": {"ref": "origin/--help"}}], "Fetching (0): Invalid git.ref '--help'"),
        ([{"helmChart": {"name": "--help"}}], "Fetching (0): Invalid helmChart.name '--help'"),
        ([{"git": {"depth": "deep"}}], "Invalid fetch: Expected `int`, got `str`"),
        ([{"http": {"secretRef": {"name": "gone"}}}], 'Fetching: secrets "gone" not found'),
        ([{"http": {"secretRef": {}}}], "Fetching: Invalid Secret reference"),
    ],
)
def test_bad_input_is_refused_by_name_before_any_program_runs(fetch, entries, error):
    result, _ = fetch(*entries)
    assert result.error.startswith(error)
    assert (result.exit_code, result.useful_message) == (-1, result.error)


def test_an_inline_path_may_not_leave_its_entry(fetch):
    result, _ = fetch({"inline": {"paths": {"../up": ""}}})
    assert (result.error, result.exit_code) == (EXIT_1, 1)
    assert result.useful_message.startswith("vendir: Error: Syncing directory '0':")
    assert "Invalid path: ../up" in result.useful_message


def test_entries_may_not_nest(fetch):
    result, _ = fetch({**inline(a=""), "path": "x"}, {**inline(a=""), "path": "/x/y"})
    assert "overlapping paths" in result.useful_message


@pytest.mark.parametrize("pack", [tar_of, zip_of, lambda files: tar_of(files, compress=False)])
def test_a_download_is_unpacked_whatever_its_name(fetched, web, pack):
    content = pack({"app/a": "1", "other/b": "2"})
    source = {"url": web.put("x.txt", content), "sha256": hashlib.sha256(content).hexdigest()}
    assert fetched({"http": {**source, "subPath": "app"}}) == {"a": "1"}


def test_a_plain_download_keeps_its_name_and_must_match_its_digest(fetch, fetched, web):
    url = web.put("app.yml", "a: 1")
    assert fetched({"http": {"url": url}}) == {"app.yml": "a: 1"}
    assert "Expected digest to match" in fetch({"http": {"url": url, "sha256": "0" * 64}})[0].stderr


@pytest.mark.parametrize("pack", [tar_of, zip_of])
@pytest.mark.parametrize("before", [{}, {"fine": ""}])
def test_an_archive_member_may_not_leave_the_target(fetch, web, dirs, tmp_path, pack, before):
    url = web.put("x", pack({**before, "../../../../../escaped": ""}))
    result, _ = fetch({"http": {"url": url}})
    assert "Invalid path: ../" in result.error or "insecure file path" in result.stderr
    assert not list(tmp_path.rglob("escaped"))


def test_an_image_layer_may_not_leave_the_target(fetch, registry, tmp_path):
    image = registry.push_image("escaping", {"../../../../../escaped": ""})
    result, _ = fetch({"image": {"url": image}})
    assert "insecure file path" in result.stderr
    assert not list(tmp_path.rglob("escaped"))


def test_a_private_ca_is_trusted_only_while_it_is_configured(fetch, tls_web, trust, sidecar):
    entry = {"http": {"url": tls_web.put("a", "1")}}
    trust()
    assert fetch(entry)[1] == {"a": "1"}

    sidecar.configure(Network(), Stop())
    assert HINT in fetch(entry)[0].useful_message
    assert HINT not in fetch(entry, hint=False)[0].useful_message


def test_a_download_logs_in_with_its_secret(fetch, fetched, private_web, trust, secret):
    trust()
    url = private_web.put("a", "1")
    assert "Expected 200 OK, but was '401" in fetch({"http": {"url": url}})[0].stderr
    assert fetched({"http": {"url": url, "secretRef": secret(LOGIN)}}) == {"a": "1"}


def test_git_fetches_a_branch_under_its_sub_path(fetch, repository):
    repository.commit({"app/a": "main", "outside": Link("nowhere")})
    sha = repository.commit({"app/a": "develop", "app/b": Link("a")}, branch="develop")
    source = {"url": repository.url, "ref": "origin/develop", "subPath": "app"}
    result, files = fetch({"git": source})
    assert files == {"a": "develop", "b": "develop"}, result
    assert locked(result)["directories"][0]["contents"][0]["git"]["sha"] == sha


def test_git_selects_among_tags(fetched, repository):
    for version in ("v1.0.0", "v1.1.0", "v2.0.0"):
        repository.commit({"a": version}, tag=version)
    source = {"url": repository.url, "refSelection": {"semver": {"constraints": "<2.0.0"}}}
    assert fetched({"git": source}) == {"a": "v1.1.0"}


def test_git_is_shallow_unless_its_depth_is_zero(fetch, fetched, repository):
    source = {"url": repository.url, "ref": repository.commit({"a": "old"})}
    repository.commit({"a": "new"})
    assert fetch({"git": source})[0].error == EXIT_1
    assert fetched({"git": {**source, "depth": 0}}) == {"a": "old"}


def test_no_link_in_a_repository_leads_out_of_it(fetch, repository, tmp_path):
    (tmp_path / "private/inner").mkdir(parents=True)
    repository.commit({"app/out": Link(str(tmp_path / "private"))})

    def failure(sub_path):
        source = {"url": repository.url, "ref": "origin/main", "subPath": sub_path}
        return fetch({"git": source})[0].useful_message

    assert "Invalid symlink" in failure("")
    assert "Invalid symlink: out" in failure("app")
    assert "Invalid path: app/out" in failure("app/out")
    assert "Invalid path: app/out/inner" in failure("app/out/inner")
    assert "Expected subPath 'absent' to exist" in failure("absent")
    assert (tmp_path / "private/inner").is_dir()


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_git_reads_no_repository_on_the_sidecars_disk(fetch, repository, scheme):
    repository.commit({"a": "another App's"})
    result, files = fetch({"git": {"url": f"{scheme}{repository.folder}", "ref": "origin/main"}})
    assert files == {}
    assert "transport 'file' not allowed" in result.useful_message


def test_git_over_https_takes_a_password_and_a_ca_or_a_listed_host(
    fetch, fetched, private_web, secret, trust, require_programs
):
    require_programs("git")
    repository = private_web.git_repository()
    repository.commit({"a": "1"})
    entry = {"git": {"url": repository.url, "ref": "origin/main", "secretRef": secret(LOGIN)}}
    tenant_says_so = {"git": {**entry["git"], "dangerousSkipTLSVerify": True}}

    assert HINT in fetch(tenant_says_so)[0].stderr
    assert fetched(entry, skip_tls_verify=["127.0.0.1"]) == {"a": "1"}
    trust()
    forced = {**entry["git"], "forceHTTPBasicAuth": True}
    result, files = fetch({"git": forced})
    assert files == {"a": "1"}
    header = base64.b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()
    assert header not in repr([result, fetch({"git": {**forced, "ref": "absent"}})[0]])


def test_git_over_ssh_checks_the_host_key_only_if_given_one(fetch, repository, ssh_server, secret):
    repository.commit({"a": "1"})

    def fetch_with(known_hosts):
        ref = secret({"ssh-privatekey": ssh_server.private_key, **known_hosts})
        return fetch(
            {"git": {"url": ssh_server.url(repository), "ref": "origin/main", "secretRef": ref}}
        )

    assert fetch_with({})[1] == {"a": "1"}
    assert fetch_with({"ssh-knownhosts": ssh_server.known_hosts})[1] == {"a": "1"}
    assert "Host key verification failed" in fetch_with({"ssh-knownhosts": "\n"})[0].stderr


def test_a_chart_comes_from_a_private_repository(
    fetched, private_web, trust, secret, require_programs
):
    require_programs("helm")
    trust()
    url = private_web.helm_repository("shop", {"values.yaml": ""}, versions=["1.0.0", "2.0.0"])
    repository = {"url": url, "secretRef": secret(LOGIN)}
    files = fetched({"helmChart": {"name": "shop", "version": "1.0.0", "repository": repository}})
    assert yaml.safe_load(files["Chart.yaml"])["version"] == "1.0.0"


def test_a_chart_comes_from_a_registry(
    fetched, tls_registry, trust, authority, web, tmp_path, require_programs
):
    require_programs("helm")
    trust()
    chart, ca, url = tmp_path / "shop.tgz", tmp_path / "ca", f"oci://{tls_registry.host}/charts"
    chart.write_bytes(tar_of({"shop/Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}"}))
    ca.write_bytes(authority.certificate)
    call("helm", "push", chart, url, "--ca-file", ca, env={"HOME": str(tmp_path)})
    source = {"name": "shop", "version": "1.0.0", "repository": {"url": url}}
    assert list(fetched({"helmChart": source})) == ["Chart.yaml"]


def test_an_image_is_chosen_by_tag_and_unpacked_in_layers(fetched, registry):
    registry.push_image("layers", {"app/a": "0"}, tag="2.0.0")
    registry.push_image("layers", {"app/a": "1"}, {"app/b": "2"}, tag="1.0.0")
    selection = {"semver": {"constraints": "1.x"}}
    source = {"url": f"{registry.host}/layers", "tagSelection": selection, "subPath": "app"}
    assert fetched({"image": source}) == {"a": "1", "b": "2"}


def test_a_bundle_reports_its_digest_and_a_plain_image_is_no_bundle(fetch, registry):
    bundle = registry.push_bundle("bundle", {"a": "1"})
    result, files = fetch({"imgpkgBundle": {"image": f"{registry.host}/bundle"}})
    assert files["a"] == "1"
    assert locked(result)["directories"][0]["contents"][0]["imgpkgBundle"]["image"] == bundle

    result, _ = fetch({"imgpkgBundle": {"image": registry.push_image("plain", {"a": "1"})}})
    assert "not a bundle" in result.stderr


def test_a_digest_is_served_from_the_cache_until_that_is_dropped(fetch, require_programs, dirs):
    require_programs("docker-registry")
    with closing(Registry()) as registry:
        entry = {"imgpkgBundle": {"image": registry.push_bundle("cached", {"a": "1"})}}
        assert fetch(entry)[0].ok
    assert fetch(entry)[1]["a"] == "1"

    fetch.drop_cache()
    assert list((dirs.root / "cache").iterdir()) == []


def test_verification_is_skipped_only_for_a_listed_registry(fetch, tls_registry):
    entry = {"image": {"url": tls_registry.push_image("self-signed", {"a": "1"})}}
    assert HINT in fetch(entry, skip_tls_verify=["127.0.0.1:1", "localhost", ""])[0].stderr
    assert fetch(entry, skip_tls_verify=[tls_registry.host])[0].ok
    fetch.drop_cache()
    assert fetch(entry, skip_tls_verify=[" 127.0.0.1"])[0].ok


@pytest.fixture
def private_image(private_registry, secret):
    """An entry whose pull Secret is a placeholder, and a function that fills that in."""

    def write(auths):
        data = {".dockerconfigjson": json.dumps({"auths": auths})}
        return secret(data, name="pull", type="kubernetes.io/dockerconfigjson")

    auth = base64.b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()
    url = private_registry.push_image("private", {"a": "1"})
    entry = {"image": {"url": url, "secretRef": write({})}}
    return entry, lambda: write({private_registry.host: {"auth": auth}})


@pytest.mark.parametrize(("filled_at_read", "runs", "ok"), [(4, 2, True), (5, 1, False)])
def test_an_image_gets_three_more_chances_each_used_only_after_a_change(
    fetch, private_image, kube_client, sidecar, monkeypatch, filled_at_read, runs, ok
):
    entry, fill = private_image
    reads, commands, run = [], [], sidecar.run
    monkeypatch.setattr(sidecar, "run", lambda c, stop: commands.append(c) or run(c, stop))

    def read(kind, key):
        reads.append(key)
        if len(reads) == filled_at_read:
            fill()
        return kube_client.get(kind, key)

    result, _ = fetch(entry, read=read)
    assert (len(reads), len(commands), result.ok) == (4, runs, ok), result.stderr


def test_a_stop_ends_the_wait_for_another_chance(fetch, private_image, sidecar, monkeypatch):
    stop, run = Stop(), sidecar.run
    monkeypatch.setattr(sidecar, "run", lambda c, _: (run(c, stop), stop.set())[0])
    result, _ = fetch(private_image[0], pause=3600, stop=stop)
    assert result.error == "Fetching resources: Process was canceled"
