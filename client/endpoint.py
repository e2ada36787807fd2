"""A server's address, and the route to it."""

import ipaddress
from dataclasses import dataclass
from urllib.parse import SplitResult, urlsplit
from urllib.request import getproxies_environment

from .errors import ConfigError


@dataclass(frozen=True, repr=False)  # a proxy's URL may hold a password
class Endpoint:
    origin: str  # scheme://host[:port]
    prefix: str  # the URL's path, which goes before every request's
    verify: bool = True
    server_name: str | None = None  # to send and verify in place of the host
    proxy: str | None = None

    @classmethod
    def parse(
        cls,
        url: str,
        *,
        verify: bool = True,
        server_name: str | None = None,
        proxy: str | None = None,
    ) -> "Endpoint":
        """Without a `proxy`, the environment's applies."""
        url = url.strip()
        parts = _split(url if "://" in url else f"https://{url}", "http", "https")
        if parts is None:
            shown = url.rpartition("@")[2]  # without any password
            raise ConfigError(f"the server {shown!r} is not a URL like https://host:6443")
        proxy = proxy or _proxy_from_environment(parts.scheme, parts.hostname or "", parts.port)
        if proxy and _split(proxy, "http", "https", "socks5", "socks5h") is None:
            raise ConfigError(
                "the proxy's URL must be http://, https:// or socks5://, then host:port"
            )
        origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        return cls(origin, parts.path.rstrip("/"), verify, server_name, proxy)

    @property
    def url(self) -> str:
        return self.origin + self.prefix


def _split(url: str, *schemes: str) -> SplitResult | None:
    """None for a URL that would fail later, in a message that quotes it."""
    try:
        parts = urlsplit(url)
        host, _ = (parts.hostname or "").encode("idna"), parts.port
    except ValueError:
        return None
    return parts if host and b" " not in host and parts.scheme in schemes else None


def _proxy_from_environment(scheme: str, host: str, port: int | None) -> str | None:
    """Go's rules, which unlike urllib's know the CIDR ranges that clusters put in NO_PROXY."""
    proxies = getproxies_environment()
    proxy = proxies.get(scheme)
    if not proxy or host == "localhost":
        return None
    for rule in ["127.0.0.0/8", "::1", *proxies.get("no", "").lower().split(",")]:
        if _exempts(rule.strip(), host, port or (443 if scheme == "https" else 80)):
            return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _exempts(rule: str, host: str, port: int) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(rule, strict=False)
    except ValueError:
        name = rule.removesuffix(f":{port}").strip("[]").removeprefix("*")
    if name.startswith("."):
        return host.endswith(name)
    return rule == "*" or (bool(name) and (host == name or host.endswith(f".{name}")))
