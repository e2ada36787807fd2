"""The `oidc` auth-provider of older kubeconfigs: an ID token, renewed with a refresh token."""

import base64
import logging
import os
import shutil
import tempfile
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

from ..machinery.codec import decode
from ..machinery.stop import Stop
from .connections import Connections
from .credentials import Loaded, Proof, bearer, expiring, read_file
from .endpoint import Endpoint
from .errors import ApiError, CredentialsError

log = logging.getLogger("kubeloop.client")


class OidcProvider:
    """A `Loader`. The issuer's certificate is always verified."""

    def __init__(self, config: Mapping[str, str], kubeconfig: Path) -> None:
        self._config, self._kubeconfig = dict(config), kubeconfig

    def __call__(self, stop: Stop, timeout: float) -> Loaded:
        # The stored token serves once. A second call means that it is expiring or was rejected.
        # With nothing to replace it, though, it serves until it expires.
        take = self._config.pop if self._config.get("refresh-token") else self._config.get
        token = take("id-token", "")
        if _expiry(token) <= time.time():
            token = self._refresh(stop, time.monotonic() + timeout)
        return expiring(Proof(bearer(token, "the oidc auth-provider")), _expiry(token))

    def _refresh(self, stop: Stop, deadline: float) -> str:
        config = self._config
        for needed in ("refresh-token", "idp-issuer-url", "client-id"):
            if not config.get(needed):
                raise CredentialsError(
                    f"the OIDC token in {self._kubeconfig} needs renewing, "
                    f"and there is no {needed} to do it with: log in again"
                )
        form = {
            "grant_type": "refresh_token",
            "refresh_token": config["refresh-token"],
            "client_id": config["client-id"],
            "client_secret": config.get("client-secret", ""),
        }
        issuer = config["idp-issuer-url"].rstrip("/")
        try:
            found = self._ask(f"{issuer}/.well-known/openid-configuration", None, stop, deadline)
            granted = self._ask(found["token_endpoint"], urlencode(form).encode(), stop, deadline)
            token = str(granted["id_token"])
        except (ApiError, KeyError, TypeError, ValueError) as error:
            why = f"its answer has no {error}" if isinstance(error, KeyError) else error
            raise CredentialsError(f"{issuer} did not renew the OIDC token: {why}") from error
        if granted.get("refresh_token", form["refresh_token"]) != form["refresh_token"]:
            config["refresh-token"] = granted["refresh_token"]
            self._save(form["refresh_token"], granted["refresh_token"])
        return token

    def _ask(self, url: str, form: bytes | None, stop: Stop, deadline: float) -> Any:
        ca = base64.b64decode(self._config.get("idp-certificate-authority-data", "")) or None
        if ca is None and (path := self._config.get("idp-certificate-authority")):
            ca = read_file(self._kubeconfig.parent / path, "OIDC issuer's CA file")
        # Issuers mind a final slash and a query, which a server's prefix does not keep.
        endpoint, parts = replace(Endpoint.parse(url), prefix=""), urlsplit(url)
        target = f"{parts.path}?{parts.query}".removesuffix("?")
        headers = {"Content-Type": "application/x-www-form-urlencoded"} if form else {}
        connections = Connections(endpoint)
        try:
            reply = connections.open(
                "POST" if form else "GET", target, form, headers, Proof(ca=ca), stop, deadline
            )
            body = reply.read()
        finally:
            connections.close()
        if reply.status != 200:
            raise ValueError(f"{url} answered with HTTP {reply.status}; log in again")
        return decode(body)

    def _save(self, old: str, new: str) -> None:
        """The issuer has revoked `old`, so kubectl needs `new`. The rest of the file stays."""
        try:
            path = self._kubeconfig.resolve()
            content = path.read_bytes().replace(old.encode(), new.encode())
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
                draft.write(content)
            shutil.copymode(path, draft.name)
            os.replace(draft.name, path)
        except OSError as error:
            log.warning("cannot save the new OIDC refresh token in %s: %s", self._kubeconfig, error)


def _expiry(token: str) -> float:
    """The `exp` claim, or 0. Checking the signature is the API server's job."""
    try:
        return float(decode(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
    except (IndexError, KeyError, TypeError, ValueError):
        return 0.0
