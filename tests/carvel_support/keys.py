"""New keys for sops. `private` goes in a Secret; `encrypt(text)` gives an `x.sops.yml`."""

import re
import tempfile

from .programs import call

_YAML_FROM_STDIN = ("--input-type=yaml", "--output-type=yaml", "--encrypt", "/dev/stdin")


class AgeKey:
    def __init__(self):
        self.private = call("age-keygen")
        self._recipient = re.search(r"age1\w+", self.private)[0]

    def encrypt(self, text):
        return call("sops", f"--age={self._recipient}", *_YAML_FROM_STDIN, stdin=text)


class PgpKey:
    def __init__(self):
        with tempfile.TemporaryDirectory() as home:  # short, since the agent's socket goes in it

            def gpg(*args):
                return call("gpg", "--batch", "--homedir", home, "--passphrase", "", *args)

            try:
                gpg("--quick-generate-key", "test@example.com", "future-default", "default", "0")
                self.private = gpg("--armor", "--export-secret-keys")
                self._public = gpg("--armor", "--export")
                self._fingerprint = re.search(r"fpr:+(\w+)", gpg("--with-colons", "-k"))[1]
            finally:
                call("gpgconf", "--homedir", home, "--kill", "all")

    def encrypt(self, text):
        with tempfile.TemporaryDirectory() as home:
            ring = f"{home}/pubring.gpg"
            call("gpg", "--homedir", home, "--dearmor", "--output", ring, stdin=self._public)
            recipient = f"--pgp={self._fingerprint}"
            return call("sops", recipient, *_YAML_FROM_STDIN, stdin=text, env={"GNUPGHOME": home})
