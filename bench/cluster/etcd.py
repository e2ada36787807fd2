"""Writes to the benchmark's own etcd, through its JSON gateway.

Creating 100,000 Pods through the API server would take longer than the rest of the run. What is
written here reaches subjects as any other write does, through the API server's watch of etcd.
"""

import base64
from collections.abc import Iterable
from itertools import islice
from typing import Any

import urllib3

from ..errors import BenchError

_PER_TRANSACTION = 100  # etcd allows 128


class Etcd:
    """Each write returns the revision that it made."""

    def __init__(self, url: str) -> None:
        self._pool = urllib3.connection_from_url(url, retries=False, timeout=120)

    def put(self, entries: Iterable[tuple[str, bytes]]) -> int:
        puts = (
            {"requestPut": {"key": _encode(key.encode()), "value": _encode(value)}}
            for key, value in entries
        )
        revision = 0
        while batch := list(islice(puts, _PER_TRANSACTION)):
            revision = int(self._call("txn", {"success": batch})["header"]["revision"])
        return revision

    def delete(self, prefix: str) -> int:
        return int(self._call("deleterange", _range(prefix))["header"]["revision"])

    def count(self, prefix: str) -> int:
        return int(self._call("range", {**_range(prefix), "countOnly": True}).get("count", 0))

    def _call(self, method: str, body: object) -> Any:
        try:
            reply = self._pool.request("POST", f"/v3/kv/{method}", json=body)
        except urllib3.exceptions.HTTPError as error:
            raise BenchError(f"etcd did not answer a {method}: {error}") from error
        if reply.status != 200:
            raise BenchError(f"etcd refused a {method}: {reply.data[:400]!r}")
        return reply.json()


def _range(prefix: str) -> dict[str, str]:
    return {"key": _encode(prefix.encode()), "rangeEnd": _encode(prefix.encode() + b"\xff")}


def _encode(data: bytes) -> str:
    return base64.b64encode(data).decode()
