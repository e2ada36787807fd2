"""Writes docs/api.md, and adds what is newly public to tests/public_api/promised.txt."""

import sys

from public_api import PROMISED, REFERENCE, promises, reference, surface

if __name__ == "__main__":
    REFERENCE.write_text(reference.render())
    facts = surface.facts()
    if PROMISED.exists() and (broken := promises.broken(promises.read(), facts)):
        sys.exit("\n".join([*broken, f"{PROMISED.name} is unchanged. Keep the old forms working."]))
    promises.write(facts)
