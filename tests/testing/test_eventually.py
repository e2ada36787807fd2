from unittest.mock import Mock

import pytest

from kubeloop.testing import eventually


def test_it_returns_the_first_true_value():
    assert eventually(Mock(side_effect=[None, [], AssertionError(), ["done"]])) == ["done"]


def test_it_tries_once_even_with_no_time():
    assert eventually(lambda: 7, timeout=0) == 7


def test_a_timeout_gives_the_message_and_the_last_value():
    with pytest.raises(AssertionError, match=r"no pods: after 0.02s the last call returned \[\]"):
        eventually(list, timeout=0.02, message="no pods")


def test_a_timeout_gives_the_last_error_as_its_cause():
    error = AssertionError("2 of 3")
    with pytest.raises(AssertionError, match="raised AssertionError: 2 of 3") as caught:
        eventually(Mock(side_effect=error), timeout=0)
    assert caught.value.__cause__ is error


def test_other_errors_end_the_wait_unless_ignored():
    with pytest.raises(KeyError):
        eventually(Mock(side_effect=[KeyError(), 1]))
    assert eventually(Mock(side_effect=[KeyError(), 1]), ignore=KeyError) == 1
    assert eventually(Mock(side_effect=[KeyError(), 1]), ignore=(OSError, KeyError)) == 1


def test_a_value_in_place_of_a_function_is_refused():
    with pytest.raises(TypeError, match="lambda"):
        eventually(True)
