import subprocess
import sys

import pytest

from kubeloop.delivery.results import DeliveryError
from kubeloop.delivery.workdirs import WorkDirs


def test_a_directory_goes_whatever_happens_and_links_are_not_followed(dirs, tmp_path):
    (tmp_path / "kept").write_text("")
    with pytest.raises(ZeroDivisionError), dirs.new() as work:
        (work / "locked/inner").mkdir(parents=True)
        (work / "locked/link").symlink_to(tmp_path)
        (work / "locked").chmod(0)
        raise ZeroDivisionError
    assert not work.exists()
    assert (tmp_path / "kept").exists()


def test_a_tree_deeper_than_the_stack_goes_too(dirs):
    with dirs.new() as work:
        subprocess.run(["mkdir", "-p", "a/" * 1500], cwd=work, check=True)
    assert not work.exists()


def test_what_a_killed_process_left_is_swept_and_nothing_else(tmp_path):
    script = """
import os, sys
from kubeloop.delivery.workdirs import WorkDirs

with WorkDirs(sys.argv[1]).new():
    os.kill(os.getpid(), 9)
"""
    (tmp_path / "foreign").mkdir()
    with WorkDirs(tmp_path) as living:
        subprocess.run([sys.executable, "-c", script, tmp_path])
        assert len(list(tmp_path.iterdir())) == 3
        with WorkDirs(tmp_path) as new:
            assert set(tmp_path.iterdir()) == {tmp_path / "foreign", living.root, new.root}
    assert list(tmp_path.iterdir()) == [tmp_path / "foreign"]


def test_an_unusable_parent_is_named(tmp_path):
    (tmp_path / "file").write_text("")
    with pytest.raises(DeliveryError, match="KAPPCTRL_MEM_TMP_DIR"):
        WorkDirs(tmp_path / "file")
