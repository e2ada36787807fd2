import subprocess
import sys
from unittest.mock import Mock

import pytest

from kubeloop.cmd import program
from kubeloop.machinery import KubeloopError


@pytest.mark.parametrize(("result", "code"), [(None, 0), (0, 0), (1, 1)])
def test_the_bodys_result_is_the_exit_code(result, code):
    assert program.run("tool", lambda: result) == code


@pytest.mark.parametrize(
    ("error", "code", "line"),
    [
        (KubeloopError("no server"), 1, "no server"),
        (program.UsageError("-a excludes -b"), 2, "-a excludes -b"),
        (PermissionError(13, "Permission denied", "f"), 1, "[Errno 13] Permission denied: 'f'"),
        (KeyboardInterrupt(), 1, "interrupted"),
    ],
)
def test_a_foreseeable_failure_is_one_line(capsys, error, code, line):
    assert program.run("tool", Mock(side_effect=error)) == code
    assert capsys.readouterr() == ("", f"tool: {line}\n")


def test_a_bug_keeps_its_traceback():
    with pytest.raises(ZeroDivisionError):
        program.run("tool", lambda: 1 // 0)


def test_a_reader_that_leaves_draws_no_complaint():
    script = (
        "from kubeloop.cmd.program import run; import sys; sys.stdin.read();"
        "sys.exit(run('tool', lambda: print('unread')))"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as tool:
        tool.stdout.close()
        tool.stdin.close()
        assert (tool.stderr.read(), tool.wait()) == (b"", 1)
