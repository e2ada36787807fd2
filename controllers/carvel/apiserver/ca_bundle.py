"""Keeps this server's certificate in the APIService's CA bundle.

Each replica has a certificate of its own. So it adds itself beside the others that name the
Service, and writes only when it is missing: replicas never undo each other.
"""

import base64
import logging

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from ....client import ApiError, Client, NotFound, retry_on_conflict
from ....machinery import Backoff, Key, KubeloopError, Stop
from ..kinds import API_SERVICE
from .certificate import ServingCertificate, is_valid_for
from .resources import GROUP, VERSION

log = logging.getLogger("kubeloop.carvel.apiserver")

API_SERVICE_KEY = Key("", f"{VERSION}.{GROUP}")
# Nobody removes a stopped replica's certificate, so the oldest make way. A replica that is
# still running puts its own back.
_MAX_CERTIFICATES = 16


def publish(client: Client, certificate: ServingCertificate, stop: Stop) -> None:
    """The first time. Waits out an outage; raises KubeloopError if somebody has to act."""
    backoff = Backoff()
    while not stop.is_set():
        try:
            return _ensure(client, certificate)
        except NotFound:
            raise KubeloopError(
                f"the APIService {API_SERVICE_KEY} does not exist. Apply kapp-controller's "
                "manifests, or pass --start-api-server=false."
            ) from None
        except ApiError as error:
            if not error.transient:
                raise KubeloopError(_failure(error)) from error
            log.warning("%s", _failure(error))
            stop.wait(backoff.step())
    return None


def keep_published(
    client: Client, certificate: ServingCertificate, stop: Stop, period: float
) -> None:
    # It has to poll: kapp-controller's role may get and update APIServices, but not watch them.
    reported = None
    while not stop.wait(period):
        try:
            _ensure(client, certificate)
            reported = None
        except ApiError as error:
            if str(error) != reported:
                log.warning("%s", _failure(error))
            reported = str(error)


def _failure(error: ApiError) -> str:
    return f"cannot set the CA bundle of the APIService {API_SERVICE_KEY}: {error}"


def _ensure(client: Client, certificate: ServingCertificate) -> None:
    def attempt() -> None:
        service = client.get(API_SERVICE, API_SERVICE_KEY)
        spec = service["spec"]
        present = _certificates(spec.get("caBundle") or "")
        if certificate.public in present or spec.get("insecureSkipTLSVerify"):
            return  # an APIService that skips verification may have no bundle
        siblings = [other for other in present if is_valid_for(other, certificate.host_name)]
        kept = [*siblings, certificate.public][-_MAX_CERTIFICATES:]
        bundle = b"".join(each.public_bytes(Encoding.PEM) for each in kept)
        spec["caBundle"] = base64.b64encode(bundle).decode()
        client.update(service)
        log.info("added this server's certificate to the APIService %s", API_SERVICE_KEY)

    retry_on_conflict(attempt)


def _certificates(bundle: str) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(base64.b64decode(bundle))
    except ValueError:
        return []
