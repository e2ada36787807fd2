"""Whether a user may do something. The cluster decides, by SubjectAccessReview."""

from ....client import Client
from ....machinery import Kind
from .authentication import User
from .refusals import Refusal
from .resources import GROUP, VERSION, Json
from .reviews import Reviews
from .routes import Route

_ACCESS_REVIEW = Kind("authorization.k8s.io/v1", "SubjectAccessReview")


class Authorizer:
    def __init__(self, review_ttl: float) -> None:
        self._reviews = Reviews(_ACCESS_REVIEW, review_ttl)

    def require(self, client: Client, user: User, route: Route) -> None:
        plural, verb, name = route.resource.plural, route.verb, route.name
        attributes = {
            "verb": verb,
            "group": GROUP,
            "version": VERSION,
            "resource": plural,
            "namespace": route.namespace,
            "name": name,
        }
        if (why := self._denial(client, user, {"resourceAttributes": attributes})) is None:
            return
        what = f'{plural}.{GROUP} "{name}"' if name else f"{plural}.{GROUP}"
        where = (
            f'in the namespace "{route.namespace}"' if route.namespace else "at the cluster scope"
        )
        raise Refusal(
            403,
            f'{what} is forbidden: User "{user.name}" cannot {verb} resource "{plural}" '
            f'in API group "{GROUP}" {where}{why}',
            {"name": name, "group": GROUP, "kind": plural},
        )

    def require_path(self, client: Client, user: User, method: str, path: str) -> None:
        verb = method.lower()
        why = self._denial(client, user, {"nonResourceAttributes": {"verb": verb, "path": path}})
        if why is not None:
            raise Refusal(403, f'forbidden: User "{user.name}" cannot {verb} path "{path}"{why}')

    def _denial(self, client: Client, user: User, attributes: Json) -> str | None:
        """None if it is allowed, else what to add to the refusal."""
        if "system:masters" in user.groups:  # kube-apiserver asks no authorizer about them either
            return None
        who = {"user": user.name, "uid": user.uid, "groups": user.groups, "extra": user.extra}
        status = self._reviews.status(client, {**who, **attributes})
        if status.get("allowed") is True:
            return None
        return f": {status['reason']}" if status.get("reason") else ""
