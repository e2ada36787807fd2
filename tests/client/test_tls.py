"""The TLS context, which all of a client's threads share."""

import ssl

import pytest

from kubeloop.client.credentials import Proof
from kubeloop.client.tls import tls_context


def test_opening_a_connection_cannot_replace_the_protocols_that_others_are_offering():
    context, sent = tls_context(Proof(), verify=False), ssl.MemoryBIO()
    context.set_alpn_protocols(["replacement"])
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent).do_handshake()
    greeting = sent.read()
    assert b"http/1.1" in greeting
    assert b"replacement" not in greeting
