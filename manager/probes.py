"""`/healthz` and `/readyz`, in the format of Kubernetes' own components."""

import re
import threading
from collections.abc import Callable

from ..machinery.errors import describe
from .server import HttpRequest, HttpResponse

Check = Callable[[], object]
"""Fails by raising, or by returning False."""


class Probe:
    """A `Route` that runs named checks."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._lock = threading.Lock()  # guards _checks
        self._checks: dict[str, Check] = {}

    def add(self, name: str, check: Check) -> None:
        if not re.fullmatch(r"[\w.-]+", name) or not callable(check):
            raise ValueError(
                f"a check needs a one-word name and a function, not {name!r}, {check!r}"
            )
        with self._lock:
            if name in self._checks:
                raise ValueError(f"/{self._name} has a check named {name} already: choose another")
            self._checks[name] = check

    def results(self, wanted: Callable[[str], bool] = bool) -> dict[str, str | None]:
        """By name, why each check fails, or None."""
        with self._lock:
            checks = dict(self._checks)
        return {name: _run(check) for name, check in checks.items() if wanted(name)}

    def __call__(self, request: HttpRequest) -> HttpResponse | None:
        probe, _, only = request.path.strip("/").partition("/")
        if probe != self._name:
            return None
        if only:
            results = self.results(lambda name: name == only)
            if not results:
                return None
            if results[only] is None:
                return HttpResponse(200, "ok")
            return HttpResponse(500, f"internal server error: {results[only]}\n")

        excluded = request.query.get("exclude", [])
        results = self.results(lambda name: name not in excluded)
        failed = any(reason is not None for reason in results.values())
        if not failed and "verbose" not in request.query:
            return HttpResponse(200, "ok")
        lines = [
            f"[+]{name} ok" if reason is None else f"[-]{name} failed: reason withheld"
            for name, reason in results.items()
        ]
        lines.append(f"healthz check {'failed' if failed else 'passed'}\n")
        return HttpResponse(500 if failed else 200, "\n".join(lines))


def _run(check: Check) -> str | None:
    try:
        return "the check returned False" if check() is False else None
    except Exception as error:
        return describe(error)
