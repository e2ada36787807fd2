"""x509_decode: a certificate or request as Go's encoding/json prints its crypto/x509 struct.

Bytes are base64, an empty list is null, and enumerations are Go's numbers.
"""

import base64
from collections.abc import Iterable
from typing import Any, TypeVar
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from ..errors import PolicyError
from ..values import as_bytes
from .signatures import STRING, Function

_Extension = TypeVar("_Extension", bound=x509.ExtensionType)
_Signed = x509.Certificate | x509.CertificateSigningRequest

_NAME_LISTS = {
    "Country": x509.NameOID.COUNTRY_NAME,
    "Organization": x509.NameOID.ORGANIZATION_NAME,
    "OrganizationalUnit": x509.NameOID.ORGANIZATIONAL_UNIT_NAME,
    "Locality": x509.NameOID.LOCALITY_NAME,
    "Province": x509.NameOID.STATE_OR_PROVINCE_NAME,
    "StreetAddress": x509.NameOID.STREET_ADDRESS,
    "PostalCode": x509.NameOID.POSTAL_CODE,
}
_NAME_VALUES = {"SerialNumber": x509.NameOID.SERIAL_NUMBER, "CommonName": x509.NameOID.COMMON_NAME}
_RSA_PSS = "1.2.840.113549.1.1.10"
_PSS_SIGNATURES = {"sha256": 13, "sha384": 14, "sha512": 15}
_SIGNATURES = {
    **{f"1.2.840.113549.1.1.{arc}": n for arc, n in {4: 2, 5: 3, 11: 4, 12: 5, 13: 6}.items()},
    **{f"1.2.840.10045.4.{arc}": n for n, arc in enumerate(("1", "3.2", "3.3", "3.4"), 9)},
    "1.3.101.112": 16,
}
_KEY_USAGES = (
    "digital_signature",
    "content_commitment",
    "key_encipherment",
    "data_encipherment",
    "key_agreement",
    "key_cert_sign",
    "crl_sign",
    "encipher_only",
    "decipher_only",
)
_PURPOSES = {"2.5.29.37.0": 0, **{f"1.3.6.1.5.5.7.3.{arc}": arc for arc in range(1, 10)}}
_CONSTRAINED = {
    "DNSDomains": x509.DNSName,
    "EmailAddresses": x509.RFC822Name,
    "URIDomains": x509.UniformResourceIdentifier,
}


def _decode(pem: str) -> dict[str, Any]:
    try:
        if "CERTIFICATE REQUEST-----" in pem.partition("-----END")[0]:
            request = x509.load_pem_x509_csr(as_bytes(pem))
            tbs = _base64(request.tbs_certrequest_bytes)
            return {**_common(request), "RawTBSCertificateRequest": tbs, "Version": 0}
        certificate = x509.load_pem_x509_certificate(as_bytes(pem))
        return {**_common(certificate), **_issue(certificate), **_uses(certificate)}
    except (
        ValueError,
        TypeError,
        UnsupportedAlgorithm,
        x509.DuplicateExtension,
        x509.InvalidVersion,
        x509.UnsupportedGeneralNameType,
    ):
        raise PolicyError("the string is not a certificate or certificate request in PEM") from None


def _common(signed: _Signed) -> dict[str, Any]:
    key = signed.public_key()
    if not isinstance(key, rsa.RSAPublicKey):
        raise PolicyError("only RSA keys are supported")
    der, numbers = serialization.Encoding.DER, key.public_numbers()
    names = list(_extension(signed, x509.SubjectAlternativeName) or ())
    return {
        "Raw": _base64(signed.public_bytes(der)),
        "RawSubject": _base64(signed.subject.public_bytes()),
        "RawSubjectPublicKeyInfo": _base64(
            key.public_bytes(der, serialization.PublicFormat.SubjectPublicKeyInfo)
        ),
        "Signature": _base64(signed.signature),
        "SignatureAlgorithm": _signature_algorithm(signed),
        "PublicKeyAlgorithm": 1,
        "PublicKey": {"N": str(numbers.n), "E": numbers.e},
        "Subject": _name(signed.subject),
        "Extensions": _list(
            {"Id": _arcs(e.oid), "Critical": e.critical, "Value": _base64(e.value.public_bytes())}
            for e in signed.extensions
        ),
        "ExtraExtensions": None,
        "DNSNames": _values(names, x509.DNSName),
        "EmailAddresses": _values(names, x509.RFC822Name),
        "IPAddresses": _list(map(str, _values(names, x509.IPAddress) or ())),
        "URIs": _list(map(_url, _values(names, x509.UniformResourceIdentifier) or ())),
    }


def _issue(certificate: x509.Certificate) -> dict[str, Any]:
    subject_key = _extension(certificate, x509.SubjectKeyIdentifier)
    authority_key = _extension(certificate, x509.AuthorityKeyIdentifier)
    access = list(_extension(certificate, x509.AuthorityInformationAccess) or ())
    points = _extension(certificate, x509.CRLDistributionPoints) or ()
    policies = _extension(certificate, x509.CertificatePolicies) or ()

    def locations(method: x509.ObjectIdentifier) -> list[Any] | None:
        places = (item.access_location for item in access if item.access_method == method)
        return _values(places, x509.UniformResourceIdentifier)

    return {
        "RawTBSCertificate": _base64(certificate.tbs_certificate_bytes),
        "RawIssuer": _base64(certificate.issuer.public_bytes()),
        "Version": certificate.version.value + 1,
        "SerialNumber": certificate.serial_number,
        "Issuer": _name(certificate.issuer),
        "NotBefore": certificate.not_valid_before_utc.isoformat().replace("+00:00", "Z"),
        "NotAfter": certificate.not_valid_after_utc.isoformat().replace("+00:00", "Z"),
        "SubjectKeyId": _base64(subject_key.digest if subject_key else None),
        "AuthorityKeyId": _base64(authority_key.key_identifier if authority_key else None),
        "OCSPServer": locations(x509.OID_OCSP),
        "IssuingCertificateURL": locations(x509.OID_CA_ISSUERS),
        "CRLDistributionPoints": _values(
            (name for point in points for name in point.full_name or ()),
            x509.UniformResourceIdentifier,
        ),
        "PolicyIdentifiers": _list(_arcs(policy.policy_identifier) for policy in policies),
    }


def _uses(certificate: x509.Certificate) -> dict[str, Any]:
    basic = _extension(certificate, x509.BasicConstraints)
    usage = _extension(certificate, x509.KeyUsage)
    # The last two bits can be read only beside key_agreement.
    bits = _KEY_USAGES[: None if usage.key_agreement else -2] if usage else ()
    purposes = list(_extension(certificate, x509.ExtendedKeyUsage) or ())
    limits = _extension(certificate, x509.NameConstraints)
    subtrees = {
        "Permitted": limits.permitted_subtrees if limits else None,
        "Excluded": limits.excluded_subtrees if limits else None,
    }
    return {
        "KeyUsage": sum(getattr(usage, name) << bit for bit, name in enumerate(bits)),
        "ExtKeyUsage": _list(
            _PURPOSES[oid.dotted_string] for oid in purposes if oid.dotted_string in _PURPOSES
        ),
        "UnknownExtKeyUsage": _list(
            _arcs(oid) for oid in purposes if oid.dotted_string not in _PURPOSES
        ),
        "BasicConstraintsValid": basic is not None,
        "IsCA": bool(basic and basic.ca),
        "MaxPathLen": 0 if not basic else -1 if basic.path_length is None else basic.path_length,
        "MaxPathLenZero": bool(basic and basic.path_length == 0),
        "PermittedDNSDomainsCritical": any(
            extension.critical and extension.value == limits for extension in certificate.extensions
        ),
        **{
            side + field: _values(names or (), name_type)
            for side, names in subtrees.items()
            for field, name_type in _CONSTRAINED.items()
        },
    }


def _signature_algorithm(signed: _Signed) -> int:
    oid = signed.signature_algorithm_oid.dotted_string
    if oid == _RSA_PSS and signed.signature_hash_algorithm:
        return _PSS_SIGNATURES.get(signed.signature_hash_algorithm.name, 0)
    return _SIGNATURES.get(oid, 0)


def _name(name: x509.Name) -> dict[str, Any]:
    pairs = [(part.oid, part.value) for part in name if isinstance(part.value, str)]
    return {
        **{key: _list(v for o, v in pairs if o == oid) for key, oid in _NAME_LISTS.items()},
        **{key: dict(pairs).get(oid, "") for key, oid in _NAME_VALUES.items()},
        "Names": _list({"Type": _arcs(oid), "Value": value} for oid, value in pairs),
        "ExtraNames": None,
    }


def _url(text: str) -> dict[str, str]:
    url = urlsplit(text)
    return {
        "Scheme": url.scheme,
        "Host": url.netloc,
        "Path": url.path,
        "RawQuery": url.query,
        "Fragment": url.fragment,
    }


def _extension(signed: _Signed, wanted: type[_Extension]) -> _Extension | None:
    return next((e.value for e in signed.extensions if isinstance(e.value, wanted)), None)


def _values(names: Iterable[x509.GeneralName], wanted: type) -> list[Any] | None:
    return _list(name.value for name in names if isinstance(name, wanted))


def _arcs(oid: x509.ObjectIdentifier) -> list[int]:
    return [int(arc) for arc in oid.dotted_string.split(".")]


def _list(items: Iterable[Any]) -> list[Any] | None:
    return list(items) or None


def _base64(data: bytes | None) -> str | None:
    return None if data is None else base64.b64encode(data).decode()


FUNCTIONS = {"x509_decode": Function(_decode, STRING)}
