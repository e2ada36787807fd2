"""The aggregated API server for Packages and PackageMetadatas (`data.packaging.carvel.dev`).

Importing this package needs no extra. Making an `ApiServer` needs `kubeloop[carvel]`.
"""

from .ciphers import parse_cipher_suites
from .options import ApiServerOptions
from .server import ApiServer

__all__ = ["ApiServer", "ApiServerOptions", "parse_cipher_suites"]
