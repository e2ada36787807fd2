import ast
import importlib
from importlib.util import resolve_name
from pathlib import Path

from kubeloop.controllers import kyverno


def test_the_bundled_controllers_import_only_what_a_user_can():
    imported = [
        (resolve_name("." * node.level + (node.module or ""), kyverno.__name__), alias.name)
        for path in Path(kyverno.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.level > 1
        for alias in node.names
    ]
    assert ("kubeloop.controllers", "Controller") in imported
    for module, name in imported:
        assert module.count(".") == 1, f"{module} is private"
        assert name in importlib.import_module(module).__all__
