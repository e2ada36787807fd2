"""Trees of files, on disk and in archives."""

import gzip
import io
import tarfile
import zipfile
from pathlib import Path
from typing import NamedTuple


class Link(NamedTuple):
    """A symbolic link, in place of a file's content."""

    target: str


def contents(files):
    if isinstance(files, Path):
        paths = sorted(path for path in files.rglob("*") if path.is_file())
        return {str(path.relative_to(files)): path.read_bytes() for path in paths}
    return {name: c.encode() if isinstance(c, str) else c for name, c in files.items()}


def write_files(folder, files):
    for name, content in contents(files).items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Link):
            path.symlink_to(content.target)
        else:
            path.write_bytes(content)
    return folder


def tar_of(files, *, compress=True):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in contents(files).items():
            member = tarfile.TarInfo(name)
            if isinstance(content, Link):
                member.type, member.linkname = tarfile.SYMTYPE, content.target
                tar.addfile(member)
            else:
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    return gzip.compress(buffer.getvalue(), mtime=0) if compress else buffer.getvalue()


def zip_of(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in contents(files).items():
            archive.writestr(name, content)
    return buffer.getvalue()
