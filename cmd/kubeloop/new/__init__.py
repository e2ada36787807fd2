"""`kubeloop new NAME`: a small operator that works, with its test, manifests and Dockerfile.

It needs no network. It writes only into a folder that it has just made, and leaves none if it
fails.
"""

import shutil
from importlib import resources
from pathlib import Path
from string import Template

from ....machinery import KubeloopError
from ... import program
from ...flags import Flags
from . import wheel
from .names import choose_names

# Where each template goes.
_FILES = {
    "README.md": "README.md",
    "gitignore": ".gitignore",
    "pyproject.toml": "pyproject.toml",
    "requirements.txt": "requirements.txt",
    "requirements-dev.txt": "requirements-dev.txt",
    "Dockerfile": "Dockerfile",
    "dockerignore": ".dockerignore",
    "init.py": "$package/__init__.py",
    "main.py": "$package/__main__.py",
    "controller.py": "$package/controller.py",
    "conftest.py": "tests/conftest.py",
    "test_controller.py": "tests/test_controller.py",
    "crd.yaml": "deploy/01-crd.yaml",
    "rbac.yaml": "deploy/02-rbac.yaml",
    "deployment.yaml": "deploy/03-deployment.yaml",
    "example.yaml": "example.yaml",
}


def main(argv: list[str]) -> None:
    flags = Flags(
        "kubeloop new",
        "Makes the folder NAME and writes a working operator into it: a CRD, a controller, a test\n"
        "on a real API server, RBAC, a Deployment, a Dockerfile, and a wheel of this kubeloop.",
        arguments="NAME",
    )
    kind = flags.string("kind", "", "The custom kind. By default NAME in CamelCase.")
    plural = flags.string("plural", "", "The kind's plural, in lower case. By default a guess.")
    group = flags.string("group", "example.com", "The kind's API group: a domain that you own.")
    name, *rest = flags.parse(argv) or flags.fail("no NAME given: try `kubeloop new backup`")
    if extra := flags.parse(rest):  # people put flags after the name too
        flags.fail(f"one NAME is enough, but {extra[0]!r} follows it")

    names = choose_names(name, kind=kind.value, plural=plural.value, group=group.value)
    _write(Path(name), _render(names._asdict()))
    program.say(
        f"Wrote {name}/, an operator for the kind {names.kind} in {names.group}. Next:\n"
        f"  cd {name}\n"
        "  python3 -m venv .venv && . .venv/bin/activate\n"
        "  pip install -r requirements-dev.txt\n"
        "  pytest"
    )


def _render(values: dict[str, str]) -> dict[str, bytes]:
    wheel_name, wheel_data = wheel.of_this_kubeloop()
    values = values | {"wheel": f"vendor/{wheel_name}"}
    files = {values["wheel"]: wheel_data}
    for template, path in _FILES.items():
        text = (resources.files(__name__) / "templates" / f"{template}.tmpl").read_text("utf-8")
        files[Template(path).substitute(values)] = Template(text).substitute(values).encode()
    return files


def _write(folder: Path, files: dict[str, bytes]) -> None:
    try:
        folder.mkdir()
    except FileExistsError:
        raise KubeloopError(
            f"{folder} exists already, so nothing was written. Choose another NAME, or move it."
        ) from None
    try:
        for name, data in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(data)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
