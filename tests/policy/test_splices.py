"""A trigger's text in a JSON patch is a value, and never more."""

import pytest

from kubeloop.policy import PolicyError

from .world import World, config_map, thing

X = "{{ request.object.x }}"
ANOTHER = "\n- {op: add, path: /evil, value: 1}"


def adding(value):
    return f"- op: add\n  path: /out\n  value: {value}"


def patched(text, x, *objects):
    loop = {"list": "`1`", "patchesJson6902": text}  # where a path may hold a variable too
    rule = {"context": [config_map()], "mutate": {"foreach": [loop]}}
    return World(*objects).evaluate(rule, thing(x=x)).patch_trigger()


@pytest.mark.parametrize(
    ("text", "x"),
    [
        (adding(X), "a" + ANOTHER),
        (adding(f'"{X}"'), 'a"' + ANOTHER + " #"),
        (adding(f"'{X}'"), "a'\n  path: /evil #"),
        (adding(f'"{X}"'), 'a"\n  value: {evil: 1} #'),
        (adding(f'{{name: "{X}"}}'), 'a", privileged: "true'),
        (adding(f'["{X}"]'), 'a", "b'),
        (adding(f"{X}-suffix"), "a #"),
        (adding(X) + "\n- {op: remove, path: /x}", "a\n---"),
        (f'[{{"op": "add", "path": "/out", "value": "{X}"}}]', 'a", "path": "/evil'),
        (f'[{{"op": "add", "path": "/out", "value": {X} }}]', '1}, {"op": "remove", "path": "/x"'),
        (f"- op: add\n  value: 1\n  path: /out/{X}", "a\n  path: /evil"),
    ],
)
def test_text_that_would_change_the_patch_is_refused(text, x):
    with pytest.raises(PolicyError, match="would change the patch around it"):
        patched(text, x)


def test_that_holds_when_the_patch_comes_from_a_config_map():
    holder = thing(name="settings", data={"patch": adding(X)})
    assert patched("{{ cm.data.patch }}\n", "a b", holder)["out"] == "a b"
    with pytest.raises(PolicyError, match="would change the patch around it"):
        patched("{{ cm.data.patch }}\n", "a" + ANOTHER, holder)


@pytest.mark.parametrize(
    ("text", "x", "out"),
    [
        (adding(X), {"a": ["b: c", 1]}, {"a": ["b: c", 1]}),
        (adding(X), '[{"key": "spot"}]', [{"key": "spot"}]),
        (adding(X), "-1", -1),
        (adding(f'"{X}"'), "r.test/a:1 # b", "r.test/a:1 # b"),
        (adding(f'"{X}"'), 'say \\"hi\\"', 'say "hi"'),
        (adding(f"'{X}'"), {"a": 1}, '{"a":1}'),
        (adding(f"--flag={X}"), "a:b", "--flag=a:b"),
        (adding(f"[{X}]"), "a, b", ["a", "b"]),
        (adding(f'{{"{X}": 1, "{X}2": 2}}'), "a b", {"a b": 1, "a b2": 2}),
        (f'[{{"op": "add", "path": "/out", "value": {X} }}]', [1, 2], [1, 2]),
        (X, [{"op": "add", "path": "/out", "value": 1}], 1),
    ],
)
def test_text_that_stays_in_its_place_is_read_as_kyverno_reads_it(text, x, out):
    assert patched(text, x)["out"] == out
