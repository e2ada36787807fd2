"""Packs the kubeloop that is running into a wheel, however it was installed.

No package index has kubeloop, so a project that asked one for it by name would get nothing, or a
stranger's code. With this wheel it needs neither that nor a path on this machine.
"""

import ast
import base64
import csv
import hashlib
import importlib.metadata
import io
import zipfile
from collections.abc import Iterator
from pathlib import Path

from ....machinery import KubeloopError

_ROOT = Path(__file__).parents[3]
_METADATA = ("METADATA", "entry_points.txt", "LICENSE", "licenses/LICENSE")
_WHEEL = b"Wheel-Version: 1.0\nGenerator: kubeloop\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def of_this_kubeloop() -> tuple[str, bytes]:
    """The wheel's file name and content. The same kubeloop always gives the same bytes."""
    installed = _distribution()
    stem = f"kubeloop-{installed.version}"
    files = {
        f"kubeloop/{path.relative_to(_ROOT).as_posix()}": path.read_bytes()
        for path in sorted(_sources())
        if path.is_file() and "__pycache__" not in path.parts
    }
    for name in _METADATA:
        if (text := installed.read_text(name)) is not None:
            files[f"{stem}.dist-info/{name}"] = text.encode()
    files[f"{stem}.dist-info/WHEEL"] = _WHEEL
    record = f"{stem}.dist-info/RECORD"
    files[record] = _record(files, record)
    return f"{stem}-py3-none-any.whl", _zip(files)


def _distribution() -> importlib.metadata.Distribution:
    # A checkout's egg-info has no METADATA, and lists its dependencies in another form.
    for found in importlib.metadata.distributions(name="kubeloop"):
        if found.read_text("METADATA"):
            return found
    raise KubeloopError(
        "this kubeloop is not installed, so its version and dependencies are unknown. "
        "Run `pip install .` in its checkout."
    )


def _sources() -> Iterator[Path]:
    setup = _ROOT / "setup.py"
    if not setup.exists():
        yield from _ROOT.rglob("*")
        return
    # An editable install is the whole checkout, of which setup.py names the folders that ship.
    yield _ROOT / "py.typed"
    yield from (module for module in _ROOT.glob("*.py") if module != setup)
    for statement in ast.parse(setup.read_bytes()).body:
        match statement:
            case ast.Assign(targets=[ast.Name("SHIPPED")], value=folders):
                for folder in ast.literal_eval(folders):
                    yield from (_ROOT / folder).rglob("[!.]*")


def _record(files: dict[str, bytes], own_name: str) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for name, data in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        writer.writerow([name, f"sha256={digest}", len(data)])
    writer.writerow([own_name, "", ""])
    return text.getvalue().encode()


def _zip(files: dict[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)  # with a fixed date
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return packed.getvalue()
