"""Asks kube-apiserver for a TokenReview or a SubjectAccessReview, and remembers the answer."""

import hashlib
import logging
import threading

import msgspec
from cachetools import TTLCache

from ....client import ApiError, Client
from ....machinery import Kind
from .refusals import Refusal
from .resources import Json

log = logging.getLogger("kubeloop.carvel.apiserver")


class Reviews:
    def __init__(self, kind: Kind, ttl: float) -> None:
        self._kind = kind
        self._lock = threading.Lock()  # guards _answers
        self._answers: TTLCache[bytes, Json] = TTLCache(8192, ttl)  # by digest: no token is kept

    def status(self, client: Client, spec: Json) -> Json:
        """With no answer the request is refused, and the caller is not told why."""
        api_version, kind = self._kind
        body = msgspec.json.encode({"apiVersion": api_version, "kind": kind, "spec": spec})
        key = hashlib.sha256(body).digest()
        with self._lock:
            status = self._answers.get(key)
        if status is None:
            try:
                answer = client.request("POST", f"/apis/{api_version}/{kind.lower()}s", body=body)
            except ApiError as error:
                log.error("a %s failed: %s", kind, error)
                raise Refusal(503, f"a {kind} failed. kapp-controller's log says why.") from None
            status = msgspec.json.decode(answer, type=Json).get("status") or {}
            with self._lock:
                self._answers[key] = status
        return status
