"""What tells one copy of a template from another.

Templates hold placeholders, and each copy has values of the same length in their place. That
keeps protobuf's length prefixes valid, so one substitution serves both encodings.
"""

import hashlib
import uuid

PER_NAMESPACE = 100
PER_NODE = 50

NAMESPACE = "team-xxxx"
SUFFIX = "zzzzzzz"
NODE = "node-xxxxx"
POD_IP = "10.255.255.254"
CONTAINER_ID = "c0ffee" * 8
REVISION = "r" * 16


def namespace(number: int) -> str:
    return f"team-{number // PER_NAMESPACE:04d}"


def suffix(number: int) -> str:
    return f"{number:07d}"


def node(number: int) -> str:
    return f"node-{number // PER_NODE:05d}"


def uid(number: int) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, str(number)))


def copy(template: bytes, template_uid: str, number: int, revision: int) -> bytes:
    address = (100 + number // 10_000, 100 + number // 100 % 100, 100 + number % 100)
    values = {
        NAMESPACE: namespace(number),
        SUFFIX: suffix(number),
        NODE: node(number),
        POD_IP: "10.{}.{}.{}".format(*address),
        CONTAINER_ID: hashlib.sha256(b"%d" % number).hexdigest()[: len(CONTAINER_ID)],
        REVISION: f"{revision:016d}",
        template_uid: uid(number),
    }
    for placeholder, value in values.items():
        template = template.replace(placeholder.encode(), value.encode())
    return template
