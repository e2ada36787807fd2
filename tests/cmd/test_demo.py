import os
import subprocess
import sys

from kubeloop import Client
from kubeloop.client import NotFound
from kubeloop.cmd.kubeloop.demo.tour import SECRET
from kubeloop.testing import eventually

DEMO = [sys.executable, "-m", "kubeloop.cmd.kubeloop", "demo"]


def test_it_shows_the_controller_at_work_and_leaves_nothing(control_plane, tmp_path):
    env = {**os.environ, "TMPDIR": str(tmp_path), "KUBECONFIG": str(tmp_path / "never-read")}
    done = subprocess.run(DEMO, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    reactions = [line.split()[1] for line in done.stdout.splitlines() if "  controller  " in line]
    assert reactions == ["sets", *["generates", "clones"] * 2, "reverts", "updates", "updates"]
    assert len(done.stderr.splitlines()) == 1
    assert list(tmp_path.iterdir()) == []


def test_with_keep_the_controller_goes_on_until_a_signal(control_plane, tmp_path):
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen([*DEMO, "--keep"], env=env, stderr=subprocess.PIPE, text=True) as demo:
        try:
            export = next(line for line in demo.stderr if "export KUBECONFIG=" in line)
            with Client.connect(export.partition("=")[2].strip()) as client:
                client.create(
                    {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team-c"}}
                )
                eventually(lambda: client.get(SECRET, "team-c/registry"), ignore=NotFound)
            demo.terminate()
            assert demo.wait(30) == 0
        finally:
            demo.kill()
    assert list(tmp_path.iterdir()) == []
