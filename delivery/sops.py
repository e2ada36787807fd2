"""The sops step: replaces each `x.sops.yml` in the fetched tree by its decrypted `x.yml`."""

import base64
import binascii
import re
from pathlib import Path

from ..machinery import Stop
from . import specs
from .programs import Command, Outcome, Runner
from .references import SECRET, Reference, read_files
from .results import DeliveryError, during
from .trees import inside, walk, write_file
from .values import Inputs

PREFIX = "Decrypting dir"

_ENCRYPTED = re.compile(r"\.sops(\.ya?ml)\Z")
_ARMOURED = re.compile(rb"-----BEGIN PGP PRIVATE KEY BLOCK-----(.*?)-----END PGP", re.DOTALL)


def decrypt(
    step: specs.Sops, inputs: Inputs, runner: Runner, stop: Stop, decrypted: list[bytes]
) -> Outcome:
    """Decrypt the files up to the first failure, and add their contents to `decrypted`."""
    if inputs.stream is not None:
        raise DeliveryError("Templating data is not supported")
    with during("Building config"):
        home = inputs.new_directory()
        env = _install_keys(step, inputs, home)
        # Or sops would obey a .sops.yaml that came with the fetched files.
        config = write_file(home, "sops.yml", b"{}")
    with during(PREFIX):
        for file in _encrypted_files(inputs.directory, step.paths):
            args = [f"--config={config}", "--decrypt", str(file)]
            outcome = runner.run(Command("sops", args, env=env, directory=str(home)), stop)
            if outcome.exit_code:
                return outcome
            decrypted.append(outcome.stdout)
            plain = file.with_name(_ENCRYPTED.sub(r"\1", file.name))
            write_file(inputs.directory, str(plain.relative_to(inputs.directory)), outcome.stdout)
            file.unlink()
    return Outcome(exit_code=0)


def _encrypted_files(directory: Path, paths: list[str]) -> list[Path]:
    found: set[Path] = set()
    for path in paths or ["."]:
        start = inside(directory, path)
        if not start.exists():
            raise DeliveryError(f"Expected path '{path}' to exist")
        found.add(start)
        found.update(map(Path, walk(start)))
    files = (file for file in found if _ENCRYPTED.search(file.name) and file.is_file())
    # Links go first, while what they lead to is still there.
    return sorted(files, key=lambda file: (not file.is_symlink(), file))


def _install_keys(step: specs.Sops, inputs: Inputs, home: Path) -> dict[str, str]:
    if not (step.age or step.pgp):
        raise DeliveryError("Expected sops.age or sops.pgp to be specified")
    # sops falls back on gpg, which would leave an agent running with the keys.
    env = {"GNUPGHOME": str(home), "SOPS_GPG_EXEC": "false"}
    if step.age:
        env["SOPS_AGE_KEY_FILE"] = str(write_file(home, "age.txt", _keys(step.age, inputs)))
    if step.pgp:
        write_file(home, "secring.gpg", _dearmour(_keys(step.pgp, inputs)))
    return env


def _keys(source: specs.PrivateKeys, inputs: Inputs) -> bytes:
    if source.private_keys_secret_ref is None:
        raise DeliveryError("Expected privateKeysSecretRef to be specified")
    reference = Reference(SECRET, source.private_keys_secret_ref.name)
    return b"\n".join(read_files(inputs.read, inputs.owner.namespace, reference).values())


def _dearmour(text: bytes) -> bytes:
    keyring = b""
    for block in _ARMOURED.findall(text):
        lines = (line.strip() for line in block.splitlines())
        # Headers have a colon, and the checksum begins with an equals sign.
        body = b"".join(line for line in lines if b":" not in line and not _is_checksum(line))
        try:
            keyring += base64.b64decode(body, validate=True)
        except binascii.Error:
            raise DeliveryError("Expected the PGP private key to be valid base64") from None
    if not keyring:
        raise DeliveryError(
            "Expected the secret to hold a PGP private key, as `gpg --export-secret-keys --armor` "
            "writes it"
        )
    return keyring


def _is_checksum(line: bytes) -> bool:
    return len(line) == 5 and line.startswith(b"=")
