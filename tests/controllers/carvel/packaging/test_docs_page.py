import re
import shlex
import subprocess
from pathlib import Path

from carvel_support.programs import PATIENCE

from kubeloop.controllers.carvel.kinds import APP, CONFIG_MAP, PACKAGE

PAGE = Path(__file__).resolve().parents[4] / "docs" / "packages.md"


def test_the_walk_from_repository_to_upgrade_prints_what_the_page_shows(
    tenant, carvel_plane, kubectl_path
):
    def kubectl(*args, stdin=""):
        patience = [f"--timeout={PATIENCE}s"] if args[0] in ("wait", "delete") else []
        command = [kubectl_path, "--namespace", tenant.namespace, *args, *patience]
        environment = carvel_plane.environment()
        return subprocess.check_output(command, input=stdin, env=environment, text=True).strip()

    ran = []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(), re.DOTALL):
        if language == "yaml":
            kubectl("apply", "-f", "-", stdin=block)
        for command, shown in re.findall(r"^\$ kubectl (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE):
            assert kubectl(*shlex.split(command)) == shown.strip()
            ran.append(command.split()[0])

    assert set(ran) == {"wait", "get", "patch", "delete"}
    assert tenant.names(APP) | tenant.names(PACKAGE) == set()
    assert tenant.names(CONFIG_MAP) <= {"kube-root-ca.crt"}
