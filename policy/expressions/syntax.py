"""From an expression's text to its tree, which is cached, shared and never changed."""

import re
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import cachetools
from jmespath import exceptions
from jmespath.parser import Parser

from ..errors import LimitExceeded, PolicyError
from ..json_data import compact_json, parse_json
from ..limits import MAX_EXPRESSION_DEPTH, MAX_EXPRESSION_LENGTH
from .functions import NAMES

Node = dict[str, Any]

# In Go's lexer a backslash in a raw string is special only before a quote.
_QUOTED = re.compile(
    r"""'(?:\\'|[^'])*+'|"(?:\\.|[^"\\])*+"|`(?:\\.|[^`\\])*+`|(?P<unclosed>['"`])""", re.DOTALL
)
_TOO_DEEP = f"the expression is nested more than {MAX_EXPRESSION_DEPTH} deep"
# Only the first child of these sees the value that the node sees.
_CHAINS = frozenset(
    {
        "subexpression",
        "index_expression",
        "pipe",
        "projection",
        "filter_projection",
        "value_projection",
    }
)
_TAKE_EXPRESSIONS = frozenset({"map", "max_by", "min_by", "sort_by"})


class Compiled(NamedTuple):
    tree: Node
    functions: frozenset[str]
    length: int


def check(expression: str) -> None:
    """Raise PolicyError for bad syntax or an unknown function."""
    compile_expression(expression)


def root_names(expression: str) -> frozenset[str]:
    """The keys that it reads from the top of its data, and `@` if it can see that as a whole."""
    return frozenset(_roots(compile_expression(expression).tree))


@cachetools.cached(
    # Bounded by text, as a tree takes up to 100 bytes for each character.
    cachetools.LRUCache(MAX_EXPRESSION_LENGTH, getsizeof=lambda compiled: compiled.length + 32),
    lock=threading.Lock(),
)
def compile_expression(expression: str) -> Compiled:
    if len(expression) > MAX_EXPRESSION_LENGTH:
        raise LimitExceeded(f"the expression is longer than {MAX_EXPRESSION_LENGTH} characters")
    if not expression.strip():
        raise PolicyError("the expression is empty")
    tree = _parse(_QUOTED.sub(_as_go_reads, expression))
    functions = frozenset(_functions(tree, 0, ""))
    if unknown := functions - NAMES:
        raise PolicyError(f"unknown function {min(unknown)}()")
    return Compiled(tree, functions, len(expression))


def _as_go_reads(quoted: re.Match[str]) -> str:
    token, where = quoted[0], f"syntax error at character {quoted.start() + 1}"
    if quoted["unclosed"]:
        raise PolicyError(f"{where}: the {token} is never closed")
    if token[0] == "'" and "\\'" in token:
        literal = compact_json(token[1:-1].replace("\\'", "'"))
        return "`" + literal.replace("`", "\\u0060") + "`"
    if token[0] != "'":
        try:
            parse_json(token if token[0] == '"' else token[1:-1].replace("\\`", "`"))
        except LimitExceeded:
            raise
        except PolicyError:
            raise PolicyError(f"{where}: not valid JSON; a string is written 'so'") from None
    return token


def _parse(text: str) -> Node:
    try:
        return cast(Node, Parser().parse(text).parsed)
    except RecursionError:
        raise LimitExceeded(_TOO_DEEP) from None
    except exceptions.LexerError as error:
        raise PolicyError(
            f"syntax error at character {error.lexer_position + 1}: put a key with other "
            'characters than letters, digits and _ in "double quotes"'
        ) from None
    except exceptions.ParseError as error:
        if error.token_type in (None, "EOF"):
            raise PolicyError("syntax error: the expression ends too early") from None
        hint = '; put a key with a dash or a leading digit in "double quotes"'
        raise PolicyError(
            f"syntax error at character {error.lex_position + 1}: unexpected "
            f"{error.token_type.lower()}{hint if error.token_type == 'NUMBER' else ''}"
        ) from None
    except (ValueError, LookupError):
        raise PolicyError("syntax error in the expression") from None
    finally:
        Parser.purge()  # the package's own cache is bounded by count, not by size


def _children(node: Node) -> list[Node]:
    return [] if node["type"] == "slice" else cast(list[Node], node["children"])


def _functions(node: Node, depth: int, caller: str) -> Iterator[str]:
    if depth > MAX_EXPRESSION_DEPTH:
        raise LimitExceeded(_TOO_DEEP)
    if node["type"] == "expref" and caller not in _TAKE_EXPRESSIONS:
        raise PolicyError("'&' belongs only in an argument of map, max_by, min_by or sort_by")
    if node["type"] == "slice" and node["children"][2] == 0:
        raise PolicyError("the step of a slice cannot be 0")
    name = node["value"] if node["type"] == "function_expression" else ""
    if name:
        yield name
    for child in _children(node):
        yield from _functions(child, depth + 1, name)


def _roots(node: Node) -> Iterator[str]:
    if node["type"] in ("current", "identity"):
        yield "@"
    elif node["type"] == "field":
        yield node["value"]
    elif node["type"] != "expref":
        children = _children(node)
        if node["type"] in ("subexpression", "pipe") and children[0]["type"] == "current":
            children = children[1:]
        for child in children[:1] if node["type"] in _CHAINS else children:
            yield from _roots(child)
