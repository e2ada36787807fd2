"""Service account tokens, kept so that a sync need not ask for a new one each time."""

import logging
import math
import random
import threading
import time
from dataclasses import dataclass, field

from cachetools import TLRUCache

from ..client import ApiError, Client
from ..machinery import Clock, Key, Object

log = logging.getLogger("kubeloop.delivery")

_LIFETIME = 7200
_JITTER = 10.0


@dataclass(frozen=True)
class _Token:
    value: str = field(repr=False)
    renew_at: float
    expires_at: float


class Tokens:
    """A token is renewed at half its life. If that fails, it serves until it expires."""

    def __init__(self, client: Client, clock: Clock | None) -> None:
        self._client = client
        self._now = clock.now if clock else time.monotonic
        self._lock = threading.Lock()  # guards _cache
        # The UID is part of the key, since a token dies with the account that it was made for.
        self._cache: TLRUCache[tuple[Key, str], _Token] = TLRUCache(
            math.inf, lambda key, token, now: token.expires_at, self._now
        )

    def get(self, account: Object) -> str:
        key = (account.key, account.uid)
        with self._lock:
            token = self._cache.get(key)
        if token and self._now() < token.renew_at:
            return token.value
        try:
            token = self._request(account)
        except ApiError as error:
            if token is None or self._now() >= token.expires_at:
                raise
            log.warning("keeping the token of the service account %s: %s", account.key, error)
            return token.value
        with self._lock:
            self._cache[key] = token
        return token.value

    def _request(self, account: Object) -> _Token:
        asked_at = self._now()
        request = {
            "apiVersion": "authentication.k8s.io/v1",
            "kind": "TokenRequest",
            "spec": {"expirationSeconds": _LIFETIME},
        }
        answer = self._client.create_subresource(account.kind, account.key, "token", request)
        lifetime = answer["spec"]["expirationSeconds"]  # the server may have shortened it
        renew_after = lifetime / 2 - random.uniform(0, _JITTER)
        return _Token(answer["status"]["token"], asked_at + renew_after, asked_at + lifetime)
