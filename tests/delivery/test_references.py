from kubeloop.delivery.references import CONFIG_MAP, SECRET, references


def secret(name):
    return {"secretRef": {"name": name}}


def config_map(name):
    return {"configMapRef": {"name": name}}


def test_every_source_of_files_and_values_is_tracked_but_no_key_or_kubeconfig():
    sources = ("http", "git", "image", "imgpkgBundle")
    spec = {
        "cluster": {"kubeconfigSecretRef": {"name": "kubeconfig"}},
        "fetch": [
            *({source: secret(source)} for source in sources),
            {"helmChart": {"repository": secret("chart")}},
            {"helmChart": {}},
            {"inline": {"pathsFrom": [secret("inline"), config_map("inline")]}},
        ],
        "template": [
            {"ytt": {"inline": {"pathsFrom": [secret("overlay")]}, "valuesFrom": [secret("ytt")]}},
            {"helmTemplate": {"valuesFrom": [config_map("helm"), {"path": "values.yml"}]}},
            {"cue": {"valuesFrom": [secret("cue")]}},
            {"sops": {"age": {"privateKeysSecretRef": {"name": "key"}}}},
        ],
    }
    assert references(spec) == {
        *((SECRET, name) for name in (*sources, "chart", "inline", "overlay", "ytt", "cue")),
        (CONFIG_MAP, "inline"),
        (CONFIG_MAP, "helm"),
    }


def test_a_malformed_part_names_nothing():
    assert references({}) == set()
    assert references({"fetch": [{"git": secret("git")}], "template": 7}) == {(SECRET, "git")}
