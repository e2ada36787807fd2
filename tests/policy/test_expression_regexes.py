import re
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubeloop.policy.errors import LimitExceeded, PolicyError
from kubeloop.policy.expressions import regexes, search


def match(pattern, text):
    return search("regex_match([0], [1])", [pattern, text])


@pytest.mark.parametrize(
    ("pattern", "text", "matched"),
    [
        ("b", "abc", True),
        ("^12$", 12.0, True),
        ("a$", "a\n", False),
        ("(?m)^b$", "a\nb\n", True),
        (r"a\z", "a", True),
        ("a.b", "a\nb", False),
        ("(?s)a.b", "a\nb", True),
        (r"\d|\w|\s", "\N{ARABIC-INDIC DIGIT THREE}é\v", False),
        (r"a\b", "aé", True),
        (r"^\pL\p{Greek}\P{Lu}\p{^L}$", "éλa1", True),
        ("^[[:alpha:]][[:^digit:]]$", "a-", True),
        (r"^[]a-][^\D][\W]$", "]1-", True),
        ("a(?i)b|c", "C", True),
        ("(a(?i)b)c", "aBC", False),
        ("(?i)[^k]", "K", False),
        (r"^\Q.*\E+$", ".**", True),
        (r"\x41\x{1F600}\101\-", "A😀A-", True),
        ("^a{,2}x{e}$", "a{,2}x{e}", True),
    ],
)
def test_a_pattern_means_what_it_does_in_re2(pattern, text, matched):
    assert match(pattern, text) is matched


@pytest.mark.parametrize(
    "pattern",
    [
        *("(?=a)", "(?<!a)b", "(?>a)", "(?x)a", "(?R)", "a++", "a**", "*a", "(", ")", "[a", "\\"),
        *(r"(a)\1", r"\Z", r"\e", "[b-a]", "a{2,1}", "a{1001}", "(a{100}){11}"),
        *(r"\p{Nothing}", "[[:nothing:]]"),
    ],
)
def test_what_re2_refuses_is_refused(pattern):
    with pytest.raises(PolicyError, match="bad regular expression"):
        match(pattern, "a")


@pytest.mark.parametrize(
    ("pattern", "text", "template", "result"),
    [
        ("(a)(b)?", "a", "[$1|${1}x|$1x|$2|$9|$0]", "[a|ax||||a]"),
        ("(?P<one>a)(?<two>b)", "ab", "${two}$one", "ba"),
        ("a", "a", r"$$1 $ ${ \1", r"$1 $ ${ \1"),
        ("a*", "baac", "-", "-b-c-"),
        ("|a", "aa", "-", "-a-a-"),
        ("^a", "aaa", "b", "baa"),
        ("(?U)a+", "aa", "b", "bb"),
        ("2", 123, 0, "103"),
    ],
)
def test_replacements_expand_as_in_go(pattern, text, template, result):
    assert search("regex_replace_all([0], [1], [2])", [pattern, text, template]) == result


def test_a_literal_replacement_expands_nothing():
    assert search("regex_replace_all_literal('(a)', 'aba', '$1')", {}) == "$1b$1"


@pytest.mark.parametrize("pattern", ["[a-z0-9]{12}", r"^(ab|c)+-\d{8,}\.[^a].$", "[а-я]{9}"])  # noqa: RUF001
def test_random_strings_match_their_pattern_and_differ(pattern):
    results = {search("random(@)", pattern) for _ in range(10)}
    assert len(results) > 1
    assert all(re.fullmatch(pattern, result) for result in results)


@pytest.mark.parametrize("pattern", ["", r"[^\s\S]", "(" * 12 + "a" + "+)" * 12])
def test_random_refuses_what_it_cannot_make(pattern):
    with pytest.raises(PolicyError):
        search("random(@)", pattern)


@pytest.mark.parametrize(
    "pattern",
    ["a" * 10_000, "a{1000}" * 100, "(" * 1000 + ")" * 1000, "(" * 16 + "a" + "+)" * 16],
    ids=["long", "wide", "deep", "doubling"],
)
def test_a_pattern_that_is_costly_to_compile_is_refused(pattern):
    with pytest.raises(LimitExceeded):
        match(pattern, "a")


def test_a_long_text_is_refused_only_for_a_repeated_group():
    text = "a" * 1_000_000
    assert match("^([ab]*)$", text)
    with pytest.raises(LimitExceeded, match="too long for a repeated group"):
        match("^(a|bb)*$", text)


def test_a_match_that_explodes_times_out_while_other_threads_run():
    def explode():
        started.set()
        match("^(a|aa)+$", "a" * 100 + "!")

    match("^(a|aa)+$", "")  # compiled now, so that the thread goes straight to matching
    started, interval = Event(), sys.getswitchinterval()
    sys.setswitchinterval(60)  # this thread then runs again only if the other lets go of the GIL
    try:
        with ThreadPoolExecutor(1) as pool:
            bomb = pool.submit(explode)
            started.wait()
            assert not bomb.done()
    finally:
        sys.setswitchinterval(interval)
    assert isinstance(bomb.exception(), LimitExceeded)


@settings(max_examples=200)
@given(st.text(r"ab()[]{}|*+?^$.\-,:12dpPQxi", max_size=8))
def test_a_random_string_matches_or_the_pattern_is_refused(pattern):
    try:
        text = search("random(@)", pattern)
    except PolicyError:
        return
    assert match(pattern, text) or re.search(r"[$^]|\\b", pattern)


@pytest.mark.parametrize("share", [1, 0.5, 0.3])
def test_a_match_is_given_one_second_of_its_own_thread(monkeypatch, share):
    """`share` is this thread's part of the process's time, by which the matcher counts."""
    used = 0

    def run_out(text, position, *, concurrent, timeout):
        nonlocal used
        used += timeout * share + 1e-6
        raise TimeoutError

    compiled = regexes._compile("a")._replace(pattern=SimpleNamespace(search=run_out))
    monkeypatch.setattr(regexes, "_compile", lambda pattern: compiled)
    monkeypatch.setattr(regexes, "time", SimpleNamespace(thread_time=lambda: used))
    with pytest.raises(LimitExceeded):
        match("a", "a")
    assert used == pytest.approx(1, abs=0.01)
