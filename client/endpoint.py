"""A server's address, and the route to it."""

import ipaddress
from dataclasses import dataclass
from urllib.parse import urlsplit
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
        try:
            parts = urlsplit(url if "://" in url else f"https://{url}")
            host, port = parts.hostname, parts.port
        except ValueError:
            host = None
        if not host or " " in host or parts.scheme not in ("http", "https"):
            raise ConfigError(f"the server {url!r} is not a URL like https://host:6443")
        proxy = proxy or _proxy_from_environment(parts.scheme, host, port)
        if proxy and proxy.partition("://")[0] not in ("http", "https", "socks5", "socks5h"):
            raise ConfigError("the proxy's URL must begin with http://, https:// or socks5://")
        origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        return cls(origin, parts.path.rstrip("/"), verify, server_name, proxy)

    @property
    def url(self) -> str:
        return self.origin + self.prefix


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
