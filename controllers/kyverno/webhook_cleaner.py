"""Deletes Kyverno's webhook configurations. The counterpart of its init container.

- One that is absent counts as deleted, so replicas may race.
- A transient error is retried, and one failure does not hold up the others.
- Once stopped, it starts no deletion and waits for none.
"""

from collections.abc import Iterable
from typing import NamedTuple

from ...client import ApiError, Client, NotFound
from ...machinery import Key, Kind, KubeloopError, is_path_segment
from ...workqueue import ExponentialBackoff
from .. import Controller, Request, TerminalError
from .references import confirms_absence

MUTATING = Kind("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration")
VALIDATING = Kind("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration")

_KINDS_BY_PREFIX = {
    "": (MUTATING, VALIDATING),
    "mutating/": (MUTATING,),
    "validating/": (VALIDATING,),
}


class Configuration(NamedTuple):
    kind: Kind
    name: str

    def __str__(self) -> str:
        return f"{self.kind.kind}/{self.name}"


def configurations_named(text: str) -> list[Configuration]:
    """Read `mutating/NAME`, `validating/NAME`, or `NAME` for both. Raises ValueError."""
    prefix, slash, name = text.rpartition("/")
    if prefix + slash not in _KINDS_BY_PREFIX or not is_path_segment(name):
        raise ValueError(f"{text!r} is not NAME, mutating/NAME or validating/NAME")
    return [Configuration(kind, name) for kind in _KINDS_BY_PREFIX[prefix + slash]]


# Kyverno used the -debug twins when it ran outside the cluster.
KYVERNOS = tuple(
    Configuration(kind, f"kyverno-{role}-webhook-cfg{twin}")
    for kind, role in (
        (MUTATING, "resource-mutating"),
        (VALIDATING, "policy-validating"),
        (MUTATING, "policy-mutating"),
    )
    for twin in ("", "-debug")
)


class WebhookCleaner(Controller[Configuration]):
    """Run it with `run_until_idle`."""

    def __init__(
        self, client: Client, configurations: Iterable[Configuration], *, dry_run: bool = False
    ) -> None:
        super().__init__(
            "webhook-cleaner",
            workers=2,
            rate_limiter=ExponentialBackoff(base=0.5),  # 15 s in all, to outlast a server's restart
            max_retries=5,
            grace_period=0,
        )
        self._client, self._dry_run = client, dry_run
        for configuration in configurations:
            self.enqueue(configuration)

    def reconcile(self, request: Request[Configuration]) -> None:
        kind, name = request.key
        try:
            remains = self._client.delete(kind, Key("", name), dry_run=self._dry_run)
        except ApiError as error:
            if confirms_absence(error, name):
                request.log.info("absent")
                return
            if error.transient or isinstance(error, NotFound):
                raise
            raise TerminalError(str(error)) from error
        if self._dry_run:
            request.log.info("would be deleted")
        elif remains is None:
            request.log.info("deleted")
        else:
            finalizers = ", ".join(remains["metadata"].get("finalizers") or ())
            raise KubeloopError(
                f"its webhooks stay in force until its finalizers are removed: {finalizers}"
            )
