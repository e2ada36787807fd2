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
_FAILURE = f"cannot set the CA bundle of the APIService {API_SERVICE_KEY}"


class CaBundle:
    def __init__(self, client: Client, certificate: ServingCertificate) -> None:
        self._client, self._certificate = client, certificate
        self._reported = ""

    def publish(self, stop: Stop) -> None:
        """The first time. Waits out an outage; raises KubeloopError if somebody has to act."""
        backoff = Backoff()
        while not stop.is_set():
            try:
                retry_on_conflict(self._ensure, stop=stop)
                return
            except NotFound:
                raise KubeloopError(
                    f"the APIService {API_SERVICE_KEY} does not exist. Apply kapp-controller's "
                    "manifests, or pass --start-api-server=false."
                ) from None
            except ApiError as error:
                if not error.transient:
                    raise KubeloopError(f"{_FAILURE}: {error}") from error
                self._report(error)
                stop.wait(backoff.step())

    def mend(self, stop: Stop) -> None:
        """Every later time. A failure is only logged, since the server may well be trusted."""
        try:
            retry_on_conflict(self._ensure, stop=stop)
            self._reported = ""
        except ApiError as error:
            self._report(error)

    def _report(self, error: ApiError) -> None:
        if str(error) != self._reported:
            log.warning("%s: %s", _FAILURE, error)
        self._reported = str(error)

    def _ensure(self) -> None:
        service = self._client.get(API_SERVICE, API_SERVICE_KEY)
        spec, own = service["spec"], self._certificate
        present = _certificates(spec.get("caBundle") or "")
        if own.public in present or spec.get("insecureSkipTLSVerify"):
            return  # an APIService that skips verification may have no bundle
        siblings = [other for other in present if is_valid_for(other, own.host_name)]
        kept = [*siblings, own.public][-_MAX_CERTIFICATES:]
        bundle = b"".join(each.public_bytes(Encoding.PEM) for each in kept)
        spec["caBundle"] = base64.b64encode(bundle).decode()
        self._client.update(service)
        log.info("added this server's certificate to the APIService %s", API_SERVICE_KEY)


def _certificates(bundle: str) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(base64.b64decode(bundle))
    except ValueError:
        return []
