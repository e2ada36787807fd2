"""Go's names for TLS cipher suites, and what OpenSSL calls them."""

from collections.abc import Iterable

_AES = {
    "AES_128_GCM_SHA256": "AES128-GCM-SHA256",
    "AES_256_GCM_SHA384": "AES256-GCM-SHA384",
    "AES_128_CBC_SHA": "AES128-SHA",
    "AES_256_CBC_SHA": "AES256-SHA",
    "AES_128_CBC_SHA256": "AES128-SHA256",
}
_WITH_ECDHE = {
    **_AES,
    "CHACHA20_POLY1305": "CHACHA20-POLY1305",
    "CHACHA20_POLY1305_SHA256": "CHACHA20-POLY1305",
}
_OPENSSL = {
    **{f"TLS_RSA_WITH_{go}": openssl for go, openssl in _AES.items()},
    **{
        f"TLS_ECDHE_{key}_WITH_{go}": f"ECDHE-{key}-{openssl}"
        for key in ("RSA", "ECDSA")
        for go, openssl in _WITH_ECDHE.items()
    },
}
_WITHOUT_EFFECT = {
    # TLS 1.3's are always on, in Go as well.
    "TLS_AES_128_GCM_SHA256",
    "TLS_AES_256_GCM_SHA384",
    "TLS_CHACHA20_POLY1305_SHA256",
    # These are broken, and OpenSSL 3 leaves them out.
    "TLS_RSA_WITH_RC4_128_SHA",
    "TLS_ECDHE_RSA_WITH_RC4_128_SHA",
    "TLS_ECDHE_ECDSA_WITH_RC4_128_SHA",
    "TLS_RSA_WITH_3DES_EDE_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_3DES_EDE_CBC_SHA",
}


def parse_cipher_suites(text: str) -> tuple[str, ...]:
    """Split the value of `--tls-cipher-suites` into Go's names. Raises ValueError."""
    text = text.replace(" ", "")
    names = tuple(text.split(",")) if text else ()
    openssl_names(names)
    return names


def openssl_names(names: Iterable[str]) -> list[str]:
    """The TLS 1.2 suites among Go's `names`, as OpenSSL spells them. Raises ValueError."""
    found = []
    for name in names:
        if name in _OPENSSL:
            found.append(_OPENSSL[name])
        elif name not in _WITHOUT_EFFECT:
            raise ValueError(
                f"unable to parse TLSCipherSuites: Cipher suite {name} not supported or doesn't "
                "exist. Use Go's names, such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256."
            )
    return found
