import base64
from datetime import UTC, datetime
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding

from kubeloop.policy.errors import PolicyError
from kubeloop.policy.expressions import search

SUBJECT = x509.Name.from_rfc4514_string("CN=web,O=Shop")
NAMES = x509.SubjectAlternativeName([x509.DNSName("web.test"), x509.IPAddress(ip_address("::1"))])


@pytest.fixture(scope="module")
def key():
    return rsa.generate_private_key(65537, 2048)


def certificate(key):
    start, end = datetime(2024, 1, 31, tzinfo=UTC), datetime(2034, 1, 31, tzinfo=UTC)
    issuer = x509.Name.from_rfc4514_string("CN=root")
    usage = x509.KeyUsage(True, False, True, False, False, True, False, False, False)
    return (
        x509.CertificateBuilder(issuer, SUBJECT, key.public_key(), 77, start, end)
        .add_extension(NAMES, critical=False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.ExtendedKeyUsage([x509.OID_CLIENT_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )


def decode(signed):
    return search("x509_decode(@)", signed.public_bytes(Encoding.PEM).decode())


def test_a_certificate_has_the_fields_of_gos_struct(key):
    signed = certificate(key)
    decoded = decode(signed)
    expected = {
        "Raw": base64.b64encode(signed.public_bytes(Encoding.DER)).decode(),
        "Version": 3,
        "SerialNumber": 77,
        "NotBefore": "2024-01-31T00:00:00Z",
        "NotAfter": "2034-01-31T00:00:00Z",
        "PublicKey": {"N": str(key.public_key().public_numbers().n), "E": 65537},
        "SignatureAlgorithm": 4,
        "DNSNames": ["web.test"],
        "IPAddresses": ["::1"],
        "EmailAddresses": None,
        "IsCA": True,
        "MaxPathLen": -1,
        "KeyUsage": 37,
        "ExtKeyUsage": [2],
    }
    assert {field: decoded[field] for field in expected} == expected
    assert decoded["Issuer"]["CommonName"] == "root"
    assert decoded["Subject"]["Organization"] == ["Shop"]
    assert decoded["Subject"]["Country"] is None


def test_a_request_is_decoded_too(key):
    builder = x509.CertificateSigningRequestBuilder(SUBJECT).add_extension(NAMES, critical=False)
    decoded = decode(builder.sign(key, hashes.SHA256()))
    assert (decoded["Subject"]["CommonName"], decoded["DNSNames"]) == ("web", ["web.test"])


def test_extensions_are_optional(key):
    decoded = decode(x509.CertificateSigningRequestBuilder(SUBJECT).sign(key, hashes.SHA256()))
    assert decoded["Extensions"] is decoded["DNSNames"] is None


def test_other_keys_than_rsa_are_refused():
    with pytest.raises(PolicyError, match="only RSA"):
        decode(certificate(ec.generate_private_key(ec.SECP256R1())))
