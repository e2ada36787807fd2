"""One loopback HTTP server for files, Helm charts and git repositories."""

import base64
import email
import gzip
import hashlib
import http.server
import json
import secrets
import ssl
import subprocess
import threading
from urllib.parse import urlsplit

from .files import contents, tar_of, write_files
from .git import GIT_ENVIRONMENT, GitRepository
from .programs import find

USERNAME, PASSWORD = "ali", "open-sesame"
AUTHORIZATION = "Basic " + base64.b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()


class WebServer:
    """Serves `folder`, with TLS if given an `authority`, and with `password` only to USERNAME.

    `requests` lists the paths that were asked for. A proxy's client asks for whole URLs, and is
    given the file at their path.
    """

    def __init__(self, folder, *, authority=None, password=False):
        self.folder, self.password, self.requests = folder, password, []
        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.daemon_threads, self._server.owner = False, self
        if authority:
            write_files(folder, {".tls.pem": b"".join(authority.server())})
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(folder / ".tls.pem")
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"{'https' if authority else 'http'}://127.0.0.1:{self.port}"
        self._thread = threading.Thread(target=self._server.serve_forever, args=[0.1], name="web")
        self._thread.start()

    def put(self, name, content):
        """Serve `content` under a new URL that ends in `name`, and return that."""
        path = f"{secrets.token_hex(4)}/{name}"
        write_files(self.folder, {path: content})
        return f"{self.url}/{path}"

    def git_repository(self):
        """A new, empty GitRepository."""
        name = f"{secrets.token_hex(4)}.git"
        return GitRepository(self.folder / name, f"{self.url}/{name}")

    def helm_repository(self, name, files, *, versions=("1.0.0",)):
        """Serve a chart of `files`, which need no Chart.yaml, and return the repository's URL."""
        repository, entries = secrets.token_hex(4), []
        for version in versions:
            chart = {"apiVersion": "v2", "name": name, "version": version, "appVersion": version}
            members = {"Chart.yaml": json.dumps(chart), **contents(files)}
            archive = tar_of({f"{name}/{path}": content for path, content in members.items()})
            url = self.put(f"{name}-{version}.tgz", archive)
            entries.append({**chart, "urls": [url], "digest": hashlib.sha256(archive).hexdigest()})
        index = json.dumps({"apiVersion": "v1", "entries": {name: entries}})
        write_files(self.folder, {f"{repository}/index.yaml": index})
        return f"{self.url}/{repository}"

    def close(self):
        self._server.shutdown()
        self._thread.join()
        self._server.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    timeout = 60

    def do_GET(self):
        owner, url = self.server.owner, urlsplit(self.path)
        owner.requests.append(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        file = (owner.folder / url.path.lstrip("/")).resolve()
        if owner.password and self.headers.get("Authorization") != AUTHORIZATION:
            self._reply(401, b"", {"WWW-Authenticate": 'Basic realm="test"'})
        elif ".git/" in url.path:
            self._git(url, body)
        elif file.is_file() and file.is_relative_to(owner.folder.resolve()):
            self._reply(200, file.read_bytes(), {})
        else:
            self._reply(404, b"", {})

    do_POST = do_GET

    def _git(self, url, body):
        """Shallow fetches need git's own server, which is a CGI program."""
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        env = {
            **GIT_ENVIRONMENT,
            "GIT_PROJECT_ROOT": str(self.server.owner.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": url.path,
            "QUERY_STRING": url.query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        done = subprocess.run(
            [find("git"), "http-backend"], input=body, env=env, capture_output=True
        )
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        headers = dict(email.message_from_bytes(head))
        self._reply(int(headers.pop("Status", "200").split()[0]), content, headers)

    def _reply(self, status, content, headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *args):
        pass
