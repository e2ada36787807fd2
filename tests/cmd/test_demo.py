import os
import subprocess
import sys

from kubeloop import Client
from kubeloop.cmd.kubeloop.demo import CONFIG_MAP, WIDGET
from kubeloop.testing import eventually

DEMO = [sys.executable, "-m", "kubeloop.cmd.kubeloop", "demo"]


def test_it_shows_the_controller_at_work_and_leaves_nothing(control_plane, tmp_path):
    env = {**os.environ, "TMPDIR": str(tmp_path), "KUBECONFIG": str(tmp_path / "never-read")}
    done = subprocess.run(DEMO, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [line.split()[0] for line in done.stdout.splitlines()[1:]] == ["you", "controller"] * 4
    assert len(done.stderr.splitlines()) == 1
    assert list(tmp_path.iterdir()) == []


def test_with_keep_the_controller_goes_on_until_a_signal(control_plane, tmp_path):
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen([*DEMO, "--keep"], env=env, stderr=subprocess.PIPE, text=True) as demo:
        try:
            export = next(line for line in demo.stderr if "export KUBECONFIG=" in line)
            with Client.connect(export.partition("=")[2].strip()) as client:
                client.patch(WIDGET, "default/gear", {"spec": {"size": 8}})
                eventually(lambda: client.get(CONFIG_MAP, "default/gear")["data"]["size"] == "8")
            demo.terminate()
            assert demo.wait(30) == 0
        finally:
            demo.kill()
    assert list(tmp_path.iterdir()) == []
