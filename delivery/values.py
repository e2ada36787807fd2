"""What template steps draw on: the fetched tree, the stream, inline files and values."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..machinery import Object
from . import specs
from .downward import Facts, document_for
from .references import Reader, of_source, read_files
from .results import DeliveryError, during
from .safe_yaml import to_yaml
from .trees import inside, write_file

STDIN = "-"


@dataclass(repr=False)
class Inputs:
    """The state of one run of the template stage."""

    owner: Object
    directory: Path
    scratch: Path  # outside `directory`, so that no step takes values for templates
    read: Reader
    facts: Facts
    stream: bytes | None = None

    def new_directory(self) -> Path:
        self.scratch.mkdir(mode=0o700, exist_ok=True)  # most runs need none
        return Path(tempfile.mkdtemp(prefix="", dir=self.scratch))

    def locate(self, path: str, *, separator: str = "") -> str:
        """The argument for a `path` in the fetched tree, or for the stream.

        `separator` is where the program would split it, and so read a second path of any kind.
        """
        if path == STDIN:
            if self.stream is None:
                raise DeliveryError(
                    "Expected stdin to be available when using it as path, but was not"
                )
            return STDIN
        if separator and separator in path:
            raise DeliveryError(f"Invalid path: {path} (this step allows no '{separator}' in one)")
        located = str(inside(self.directory, path))
        # kbld and helm read up to a line break, and helm trims: what is left could end in "..".
        if not located.isprintable() or located.endswith(" "):
            raise DeliveryError(
                f"Invalid path: {path!r} (it has an unprintable character, or ends in a space)"
            )
        return located

    def files(self, paths: list[str], *, separator: str) -> list[str]:
        """The given `paths`, else the stream, else the whole tree."""
        default = "." if self.stream is None else STDIN
        return [self.locate(path, separator=separator) for path in paths or [default]]

    def write_inline(self, inline: specs.Inline) -> Path:
        folder = self.new_directory()
        for path, text in inline.paths.items():
            write_file(folder, path, text.encode())
        for source in inline.paths_from:
            ref, reference = source.secret_ref or source.config_map_ref, of_source(source)
            if ref is None or reference is None:
                raise DeliveryError("Expected either secretRef or configMapRef as a source")
            for key, content in read_files(self.read, self.owner.namespace, reference).items():
                write_file(folder, f"{ref.directory_path}/{key}".lstrip("/"), content)
        return folder

    def values(self, sources: Iterable[specs.ValuesSource], *, separator: str = "") -> list[str]:
        """The files of `valuesFrom`, in order."""
        with during("Preparing template values"):
            return [file for source in sources for file in self._values(source, separator)]

    def _values(self, source: specs.ValuesSource, separator: str) -> list[str]:
        if reference := of_source(source):
            files = read_files(self.read, self.owner.namespace, reference)
        elif source.path:
            return [self.locate(source.path, separator=separator)]
        elif source.downward:
            files = {
                f"downward-{index}.yaml": to_yaml(document_for(item, self.facts))
                for index, item in enumerate(source.downward.items)
            }
        else:
            raise DeliveryError("Expected one of secretRef, configMapRef, downwardAPI, or path")
        folder = self.new_directory()
        return [str(write_file(folder, name, content)) for name, content in files.items()]
