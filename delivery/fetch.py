"""The fetch stage: vendir, run in the sidecar, on input that has been checked first."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..machinery import Object, Stop
from . import specs
from .archives import STRICT_ARCHIVES, check_unpacked
from .programs import CANCELED, Command, Runner
from .references import Reader, of_fetch, read_document
from .results import DeliveryError, Result, during
from .safe_yaml import to_yaml
from .sources import Directory, directory_for
from .trees import check_links, inside, remove_tree
from .workdirs import WorkDirs

_PREFIX = "Fetching resources"
_MORE_CHANCES = 3
_TRUST_FAILURES = (
    "x509: certificate signed by unknown authority",
    "server certificate verification failed",  # git with GnuTLS
    "server verification failed: certificate signer not trusted",
    "SSL certificate problem",  # git with OpenSSL
)
_TRUST_HINT = (
    "(hint: The CA Certificate from URL is unknown/invalid. Add valid CA certificate to the "
    "kapp-controller configuration to reconcile successfully)"
)
_GIT_SETTINGS = {
    "GIT_TERMINAL_PROMPT": "0",
    # Not "file": the sidecar's disk holds other Apps' clones.
    "GIT_ALLOW_PROTOCOL": "http:https:ssh:git",
    # Maintenance detaches itself from the process group, and would write behind the clean-up.
    "GIT_CONFIG_PARAMETERS": "'maintenance.auto=false' 'gc.auto=0'",
}


@dataclass(frozen=True, kw_only=True)
class FetchResult(Result):
    """`stdout` is vendir's LockConfig. `directory` is what the templates are to see."""

    directory: Path = Path(os.devnull)


class Fetcher:
    """`retry_pause` is the time between the further chances that an image or a bundle gets."""

    def __init__(
        self, runner: Runner, read: Reader, dirs: WorkDirs, *, retry_pause: float = 2.0
    ) -> None:
        self._runner, self._read, self._retry_pause = runner, read, retry_pause
        self._caches = dirs.root / "cache"

    def fetch(
        self,
        owner: Object,
        entries: Sequence[Mapping[str, Any]] | None,
        work: Path,
        stop: Stop,
        *,
        skip_tls_verify: Sequence[str] = (),
        hint: bool = True,
    ) -> FetchResult:
        """Fetch `entries`, which are shaped like an App's `spec.fetch`, into the empty `work`.

        References are read from the `owner`'s namespace, and its UID names the cache.
        `skip_tls_verify` lists `host` or `host:port`. With `hint`, a failure to trust a
        certificate is followed by advice, as it is for Apps and not for repositories.
        """
        try:
            parsed = specs.parse(entries or [], list[specs.FetchEntry], "fetch")
            if not parsed:
                raise DeliveryError("Expected at least one fetch option")
            directories = []
            for index, entry in enumerate(parsed):
                with during(f"Fetching ({index})"):
                    directories.append(directory_for(entry, index, work, skip_tls_verify))
            result = self._sync(owner, parsed, directories, work, stop)
            if not result.ok:
                return _with_hint(result) if hint else result
            for index, directory in enumerate(directories):
                with during(f"Fetching ({index})"):
                    _finish(directory, work)
        except DeliveryError as error:
            return FetchResult.failure(error)
        alone = len(parsed) == 1 and not parsed[0].path
        return dataclasses.replace(result, directory=work / "0" if alone else work)

    def drop_cache(self, owner: Object) -> None:
        """Forget the images and bundles that were kept for `owner`."""
        remove_tree(self._cache(owner))

    def _cache(self, owner: Object) -> Path:
        return self._caches / (owner.uid or "none")

    def _sync(
        self,
        owner: Object,
        entries: list[specs.FetchEntry],
        directories: list[Directory],
        work: Path,
        stop: Stop,
    ) -> FetchResult:
        def attempt(objects: bytes) -> FetchResult:
            command = _vendir(objects, directories, work, self._cache(owner))
            return FetchResult.of(self._runner.run(command, stop), _PREFIX)

        objects = self._objects(owner, entries)
        result = attempt(objects)
        # Another controller fills in a pull Secret shortly after its placeholder has been made.
        if objects and any(entry.image or entry.imgpkg_bundle for entry in entries):
            for _ in range(_MORE_CHANCES):
                if result.ok:
                    break
                if stop.wait(self._retry_pause):
                    return FetchResult.failure(f"{_PREFIX}: {CANCELED}")
                try:
                    latest = self._objects(owner, entries)
                except DeliveryError:
                    continue
                if latest != objects:
                    objects, result = latest, attempt(latest)
        return result

    def _objects(self, owner: Object, entries: list[specs.FetchEntry]) -> bytes:
        """Every referenced object, as documents for vendir."""
        with during("Fetching"):
            return b"".join(
                to_yaml(read_document(self._read, owner.namespace, reference)) + b"---\n"
                for reference in sorted(set(of_fetch(entries)))
            )


def _vendir(objects: bytes, directories: list[Directory], work: Path, cache: Path) -> Command:
    config = {
        "apiVersion": "vendir.k14s.io/v1alpha1",
        "kind": "Config",
        "directories": [{"path": d.path, "contents": [d.contents]} for d in directories],
    }
    args = ["sync", "-f", "-", "--lock-file", os.devnull]
    if any(directory.new_root for directory in directories):
        # Only the links under the new root matter, and `_finish` checks those.
        args.append("--dangerous-allow-all-symlink-destinations")
    env = {"VENDIR_CACHE_DIR": str(cache), **_GIT_SETTINGS, **STRICT_ARCHIVES}
    return Command("vendir", args, objects + to_yaml(config), env, str(work))


def _finish(directory: Directory, work: Path) -> None:
    root = inside(work, directory.path)
    if "git" in directory.contents:
        remove_tree(root / ".git")  # templates could read the password in its config
    if directory.new_root:
        _change_root(root, directory.new_root)
    if "http" in directory.contents:
        check_unpacked(root)
    check_links(root)


def _change_root(root: Path, sub_path: str) -> None:
    chosen = Path(os.path.realpath(inside(root, sub_path)))
    if not chosen.exists():
        raise DeliveryError(f"Expected subPath '{sub_path}' to exist in the repository")
    if chosen != root:
        aside = root.with_name(f".{os.urandom(8).hex()}")
        chosen.rename(aside)
        remove_tree(root)
        aside.rename(root)


def _with_hint(result: FetchResult) -> FetchResult:
    if any(failure in result.stderr for failure in _TRUST_FAILURES):
        return dataclasses.replace(result, stderr=result.stderr + _TRUST_HINT)
    return result
