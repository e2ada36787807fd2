"""Functions on text that names a host: image references and URLs."""

from ipaddress import IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from ..errors import LookupFailed, PolicyError
from ..images import parse_image
from .environment import Environment
from .signatures import STRING, Function

# Loopback and private as Go has them. Python's is_private takes in many more.
_INTERNAL = [
    ip_network(network)
    for network in (
        "127.0.0.0/8",
        "10.0.0.0/8",
        "172.16.0.0/12",
        "192.168.0.0/16",
        "::1",
        "fc00::/7",
    )
]


def _normalize(environment: Environment, reference: str) -> str:
    return parse_image(
        reference,
        default_registry=environment.default_registry,
        write_registry=environment.write_default_registry,
    ).reference


def _is_internal(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        address = address.ipv4_mapped
    return any(address in network for network in _INTERNAL)


def _is_external_url(environment: Environment, url: str) -> bool:
    try:
        host = urlsplit(url).hostname
    except ValueError:
        host = None
    if not host:
        raise PolicyError("the string is not a URL with a host, such as https://example.com")
    try:
        return not _is_internal(host)
    except ValueError:
        pass  # a name, then
    try:
        addresses = environment.addresses(host)
    except LookupFailed as error:
        raise PolicyError(str(error)) from error
    if not addresses:
        raise PolicyError("the URL's host has no address")
    return not any(map(_is_internal, addresses))


FUNCTIONS = {
    "image_normalize": Function(_normalize, STRING, environment=True),
    "is_external_url": Function(_is_external_url, STRING, environment=True),
}
