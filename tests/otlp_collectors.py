"""OTLP collectors on loopback. Each yields the options that reach it, and keeps what it gets."""

import contextlib
import importlib.util
import sys
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


def require_grpc(require):
    if sys.version_info >= (3, 14):
        pytest.importorskip("grpc", reason="the dev extra has grpcio only before Python 3.14")
    require(importlib.util.find_spec("grpc"), "grpcio is not installed")


@contextlib.contextmanager
def grpc_collector(received, ca):
    import grpc

    class Handler(grpc.GenericRpcHandler):
        def service(self, details):
            return grpc.unary_unary_rpc_method_handler(lambda body, _: received.append(body) or b"")

    with ThreadPoolExecutor(1) as pool:
        server = grpc.server(pool, [Handler()])
        if ca:
            own = ca.issue_cert("127.0.0.1")
            pair = (own.private_key_pem.bytes(), own.cert_chain_pems[0].bytes())
            port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair]))
        else:
            port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            yield {
                "endpoint": f"{'https' if ca else 'http'}://127.0.0.1:{port}",
                "protocol": "grpc",
                "ca": ca and ca.cert_pem.bytes(),
            }
        finally:
            server.stop(None).wait()


@contextlib.contextmanager
def http_collector(received):
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server, ThreadPoolExecutor(1) as pool:
        pool.submit(server.serve_forever, 0.02)
        try:
            yield {"endpoint": f"http://127.0.0.1:{server.server_port}"}
        finally:
            server.shutdown()
