"""Checks what a user gets: a wheel, built through the sdist and installed far from the checkout.

An editable install exposes the whole repository, and so hides whatever packaging leaves out.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from kubeloop import Key, Kind
from kubeloop.testing import ControlPlane, eventually

ROOT = Path(__file__).resolve().parents[1]
NOT_SHIPPED = {"bench", "deploy", "docs", "examples", "tests", "tools"}

WEBHOOKS = Kind("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration")
REQUESTS = Kind("kyverno.io/v1", "GenerateRequest")


def run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    if done.returncode:
        words = " ".join(map(str, command))
        sys.exit(f"{words} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def copy_source(source: Path) -> None:
    """Without what earlier builds left, which can put a forgotten file into the sdist."""
    litter = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "venv")
    shutil.copytree(ROOT, source, ignore=litter)


def check_contents(wheel: Path, source: Path) -> None:
    expected = {"kubeloop/__init__.py", "kubeloop/_lazy.py", "kubeloop/py.typed"} | {
        f"kubeloop/{path.relative_to(source).as_posix()}"
        for folder in source.iterdir()
        if folder.name not in NOT_SHIPPED and folder.suffix != ".egg-info"
        for path in folder.rglob("*")
        if path.is_file()
    }
    with zipfile.ZipFile(wheel) as archive:
        found = {name for name in archive.namelist() if ".dist-info/" not in name}
    if found != expected:
        sys.exit(
            f"The wheel lacks {sorted(expected - found)}, and should not have "
            f"{sorted(found - expected)}. See SHIPPED and DATA in setup.py."
        )
    print(f"{wheel.name} has the {len(found)} files that it should, and no others")


def check_programs(environment: Path) -> None:
    scripts = environment / "bin"
    [crds] = environment.glob("lib/*/site-packages/kubeloop/controllers/kyverno/crds")
    with ControlPlane() as plane, plane.client() as client:
        plane.install_crds(crds)
        flag = f"--kubeconfig={plane.kubeconfig}"

        def create(kind: Kind, key: Key, **fields: object) -> None:
            head = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": key._asdict()}
            client.create(head | fields)

        create(WEBHOOKS, Key("", "kyverno-policy-mutating-webhook-cfg"))
        run(scripts / "kubeloop-webhook-cleaner", flag)
        if client.list(WEBHOOKS):
            sys.exit("kubeloop-webhook-cleaner deleted nothing")
        print("kubeloop-webhook-cleaner works")

        create(REQUESTS, Key("default", "orphan"), spec={"policy": "gone", "resource": {}})
        command = [scripts / "kubeloop-gr-cleanup", flag, "--namespace=default", "-v=0"]
        with subprocess.Popen(command) as cleanup:
            try:
                eventually(lambda: cleanup.poll() is not None or not client.list(REQUESTS))
            finally:
                cleanup.terminate()
        if cleanup.returncode or client.list(REQUESTS):
            sys.exit(f"kubeloop-gr-cleanup did not clean up and stop: exit {cleanup.returncode}")
        print("kubeloop-gr-cleanup works")


def check_demo(environment: Path, origin: str) -> None:
    if "updates Secret team-b/registry" not in run(environment / "bin/kubeloop", "demo"):
        sys.exit(f"kubeloop demo, installed from {origin}, ended early")
    for script in environment.glob("bin/kubeloop*"):
        run(script, "--help")
    print(f"kubeloop demo works, installed from {origin}")


def main() -> None:
    for name in list(os.environ):
        if name in ("KUBECONFIG", "PYTHONPATH") or name.startswith("KUBERNETES_"):
            del os.environ[name]
    with tempfile.TemporaryDirectory(prefix="kubeloop-package-") as folder:
        os.chdir(folder)
        source, dist, environment = (Path(folder, name) for name in ("source", "dist", "venv"))
        copy_source(source)
        run(sys.executable, "-m", "build", "--outdir", dist, source)
        [wheel] = dist.glob("*.whl")
        check_contents(wheel, source)
        shutil.rmtree(source)

        run(sys.executable, "-m", "venv", environment)
        run(environment / "bin/pip", "install", "--quiet", "--no-compile", wheel)
        check_programs(environment)
        check_demo(environment, "the wheel")

        if (ROOT / ".git").exists():
            pip = [environment / "bin/pip", "install", "--quiet", "--no-compile"]
            run(*pip, "--force-reinstall", "--no-deps", f"git+{ROOT.as_uri()}")
            check_demo(environment, "the last commit, by its git URL")


if __name__ == "__main__":
    main()
