"""What is public stays, is listed, and is documented."""

import re

import pytest
from public_api import REFERENCE, ROOT, UPDATE, promises, reference, surface
from public_api.commands import commands
from public_api.names import packages


@pytest.fixture(scope="module")
def facts():
    return surface.facts()


def test_nothing_that_was_promised_is_removed_or_changed(facts):
    if broken := promises.broken(promises.read(), facts):
        pytest.fail("\n".join([*broken, "Keep the old forms working."]), pytrace=False)


def test_all_that_is_public_is_on_the_list(facts):
    promised = promises.read()
    new = [name for name, shape in facts.items() if promised.get(name) != shape]
    if new and not promises.broken(promised, facts):  # or the test above says what to do first
        advice = f"If users need these for good, run `{UPDATE}`. If not, make them private."
        pytest.fail("\n".join(["Newly public:", *new, advice]), pytrace=False)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("(a)", None, "it is gone"),
        ("(a, b)", "(a)", "`b` is gone"),
        ("(a, b)", "(b, a)", "`a` is no longer argument 1"),
        ("(a, b=1)", "(a, *, b=1)", "`b` is no longer argument 2"),
        ("(a)", "(a, /)", "`a` can no longer be given by name"),
        ("(*, a=None)", "(*, a)", "default of `a` was None and is gone"),
        ("(a=1)", "(a=2)", "default of `a` was 1 and is 2"),
        ("(a)", "(a, *, b)", "`b` has no default"),
        ("(*rest)", "(a=1, *rest)", "`*rest` no longer"),
        ("(**options)", "()", "`**options` is gone"),
        ("", "()", "was `not callable`"),
        ("int, default 1", "int, default 2", "was `int, default 1`"),
        ("int", "int, no effect", "was `int` and"),
        ("int, no effect", "bool", "was `int, no effect`"),
    ],
)
def test_an_incompatible_change_is_explained(old, new, reason):
    assert reason in " ".join(promises.broken({"python f": old}, {"python f": new}))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("(a)", "(a, b=1, *, c=None)"),
        ("(a)", "(a=1)"),
        ("(*, a=1, b=2)", "(b=2, *, a=1)"),
        ("int, no effect", "int, default 1"),
    ],
)
def test_a_change_that_no_caller_notices_is_allowed(old, new):
    assert promises.broken({"python f": old}, {"python f": new}) == []


def test_every_public_name_method_and_property_has_a_docstring():
    bare = [
        f"{package.__name__}: {name.name} {each.name}"
        for package, names in packages().items()
        for name in names
        for each in (name, *name.members)
        if not each.doc and each.what not in ("attribute", "special")
    ]
    assert bare == []


def test_the_reference_is_current():
    if REFERENCE.read_text() != reference.render():
        pytest.fail(f"docs/api.md is behind the code. Run `{UPDATE}`.", pytrace=False)


def test_every_command_and_flag_says_what_it_does():
    assert [command.name for command in commands() if not command.description] == []
    assert [flag for command in commands() for flag in command.flags if not flag.help] == []


def test_the_index_of_programs_has_every_command():
    page = (ROOT / "docs" / "programs.md").read_text()
    indexed = set(re.findall(r"^\| \[`(kubeloop[^`]*)`\]", page, re.MULTILINE))
    names = {command.name for command in commands()}
    groups = {name.rpartition(" ")[0] for name in names}
    assert indexed == names - groups


def test_the_librarys_metrics_are_those_in_the_docs(facts):
    page = (ROOT / "docs" / "operating.md").read_text()
    documented = dict(re.findall(r"^\| `(\w+)` \| (counter|gauge|histogram) \|", page, re.M))
    assert documented == {
        name.removeprefix("metric "): kind
        for name, kind in facts.items()
        if re.match("metric (?!kyverno_|kappctrl_|kubeloop_policy_)", name)
    }
