"""Requests to the endpoints that a manager or a program serves."""

from contextlib import closing
from http.client import HTTPConnection


def get(address, path, method="GET", **headers):
    """The response, whatever its status, with its body as `.text`."""
    with closing(HTTPConnection(address, timeout=90)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response
