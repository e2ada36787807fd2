"""Evaluates an expression as Kyverno's fork of the Go library does, within the limits.

A key that its map lacks is an error, which every construct but a plain path turns into null.
"""

import math
import time
from typing import Any

from jmespath.visitor import TreeInterpreter

from ..errors import LimitExceeded, PolicyError
from ..json_data import Allowance, clone, tidy_number
from ..limits import MAX_EXPRESSION_OUTPUT, MAX_EXPRESSION_SECONDS
from ..paths import Path, map_strings
from ..values import as_bytes, equal, is_number
from . import functions
from .environment import Environment
from .syntax import Node, compile_expression

_DEFAULT = Environment()
_STEPS_BETWEEN_CHECKS = 64


def search(expression: str, data: Any, environment: Environment = _DEFAULT) -> Any:
    """The value of an expression. It may share parts with `data`, which is never changed."""
    compiled = compile_expression(expression)
    try:
        result = _Interpreter(environment).follow(compiled.tree, data)
        return map_strings(result, _readable) if "base64_decode" in compiled.functions else result
    except _Missing as missing:
        raise PolicyError(f'Unknown key "{missing.args[0]}" in path') from None
    except RecursionError:
        raise LimitExceeded("the expression and its data are nested too deep") from None


class _Missing(Exception):
    pass


class _Interpreter(TreeInterpreter):
    """One evaluation. The base class reaches children by `visit`, which forgives a missing key."""

    def __init__(self, environment: Environment) -> None:
        super().__init__()
        self._environment = environment
        self._output = Allowance(
            MAX_EXPRESSION_OUTPUT, f"the expression builds more than {MAX_EXPRESSION_OUTPUT} bytes"
        )
        self._steps = 0
        self._deadline = time.thread_time() + MAX_EXPRESSION_SECONDS

    def follow(self, node: Node, value: Any) -> Any:
        self._steps += 1
        if self._steps % _STEPS_BETWEEN_CHECKS == 0:
            self._check_time()
        return getattr(self, "visit_" + node["type"])(node, value)

    def visit(self, node: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return self.follow(node, *args)
        except _Missing:
            return None

    def visit_field(self, node: Any, value: Any) -> Any:
        if not isinstance(value, dict):
            return None
        if node["value"] not in value:
            raise _Missing(node["value"])
        return value[node["value"]]

    def visit_subexpression(self, node: Any, value: Any) -> Any:
        for child in node["children"]:
            value = self.follow(child, value)
        return value

    def visit_index_expression(self, node: Any, value: Any) -> Any:
        return self.visit_subexpression(node, value)

    def visit_and_expression(self, node: Any, value: Any) -> Any:
        left = self.visit(node["children"][0], value)
        return self.follow(node["children"][1], value) if left or is_number(left) else left

    def visit_comparator(self, node: Any, value: Any) -> Any:
        left, right = (self.visit(child, value) for child in node["children"])
        if node["value"] in ("eq", "ne"):
            return equal(left, right) == (node["value"] == "eq")
        if is_number(left) and is_number(right):
            return self.COMPARATOR_FUNC[node["value"]](left, right)
        return None

    def visit_literal(self, node: Any, value: Any) -> Any:
        literal = node["value"]
        if isinstance(literal, dict | list):
            return clone(self._built(literal))  # the tree is shared
        return tidy_number(literal)

    def visit_multi_select_dict(self, node: Any, value: Any) -> Any:
        return self._built(super().visit_multi_select_dict(node, value))

    def visit_multi_select_list(self, node: Any, value: Any) -> Any:
        return self._built(super().visit_multi_select_list(node, value))

    def visit_function_expression(self, node: Any, value: Any) -> Any:
        arguments = [self.visit(child, value) for child in node["children"]]
        result = functions.call(node["value"], arguments, self._environment)
        self._check_time()
        if isinstance(result, float) and not math.isfinite(result):
            raise PolicyError(f"{node['value']}(): a number is out of range")
        return self._built(tidy_number(result))

    def _built(self, value: Any) -> Any:
        """Count a new value in full: parts that it shares are copied once it is written out."""
        self._output.add(value)
        return value

    def _check_time(self) -> None:
        if time.thread_time() > self._deadline:
            raise LimitExceeded(f"the expression ran for more than {MAX_EXPRESSION_SECONDS:g}s")


def _readable(text: str, _: Path) -> str:
    """Replace decoded bytes that are not UTF-8, which JSON cannot carry."""
    try:
        return as_bytes(text).decode(errors="replace")
    except UnicodeError:
        raise PolicyError("a string is not valid Unicode") from None
