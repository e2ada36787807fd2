import ast
import importlib
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUNDLED = ("controllers/carvel", "controllers/crdsync", "controllers/kyverno", "delivery", "policy")


def imports():
    for folder in BUNDLED:
        for path in (ROOT / folder).rglob("*.py"):
            package = ".".join(("kubeloop", *path.parent.relative_to(ROOT).parts))
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.ImportFrom):
                    module = resolve_name("." * node.level + (node.module or ""), package)
                    yield from ((path, module, alias.name) for alias in node.names)


def test_the_bundled_programs_import_only_what_a_user_can():
    own = tuple(f"kubeloop.{folder.replace('/', '.')}" for folder in BUNDLED)
    of_library = [
        (path, module, name)
        for path, module, name in imports()
        if module.startswith("kubeloop") and not module.startswith(own)
    ]
    assert any(name == "Controller" for _, _, name in of_library)
    private = [
        f"{path.relative_to(ROOT)}: {module}.{name}"
        for path, module, name in of_library
        if module.count(".") > 1 or name not in importlib.import_module(module).__all__
    ]
    assert private == []
