import fnmatch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubeloop.policy.errors import LimitExceeded
from kubeloop.policy.globs import has_wildcard, matches


@given(st.text("ab*?", max_size=6), st.text("ab/\n", max_size=6))
def test_stars_and_question_marks_mean_what_they_do_in_a_shell(glob, text):
    assert matches(glob, text) == fnmatch.fnmatchcase(text, glob)


def test_nothing_else_is_special():
    assert matches("*[a].?\\*", "x[a].y\\z")
    assert not matches("[a]", "a")
    assert not matches("", "a")
    assert not matches("ab*ba", "aba")
    assert [has_wildcard(text) for text in ("a*", "a?", "[a]")] == [True, True, False]


def test_many_stars_do_not_backtrack():
    assert not matches("*a" * 200 + "*b*", "a" * 100_000)


def test_a_long_stretch_of_question_marks_in_a_long_text_is_refused():
    with pytest.raises(LimitExceeded):
        matches("*" + "a?" * 5000 + "b*", "a" * 1_000_000)
