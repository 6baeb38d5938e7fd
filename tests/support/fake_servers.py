"""Fake web servers on loopback."""

import json
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlsplit


def build_remote_error(status, exception, message="no"):
    return status, {"RemoteException": {"exception": exception, "message": message}}


def serve_http(handler):
    """Yield host:port. `handler(path, query)` returns a body or (status, body[, headers]).

    A body that is not bytes is sent as JSON.
    """
    return serve_http_requests(lambda request: handler(request.path, request.query))


@contextmanager
def serve_http_requests(handler, tls=None):
    """Serve as `serve_http` does, with a `handler(request)` that gets the whole request."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            request = SimpleNamespace(
                method=self.command,
                path=unquote(url.path),
                query=dict(parse_qsl(url.query)),
                headers=self.headers,
                body=self.rfile.read(int(self.headers.get("Content-Length", 0))),
            )
            reply = handler(request)
            if type(reply) is not tuple:
                reply = (200, reply)
            status, body, headers = reply if len(reply) == 3 else (*reply, {})
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def do_PUT(self):
            self.do_GET()

        def do_POST(self):
            self.do_GET()

        def do_DELETE(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with ExitStack() as stack:
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        stack.callback(server.shutdown)
        yield f"127.0.0.1:{server.server_port}"


def create_webhdfs_handler(root):
    """Return a handler that serves the directory `root` as WebHDFS, with a NameNode's redirect."""

    def handle_request(path, query):
        if query["op"] == "GETHOMEDIRECTORY":
            return {"Path": f"/user/{query['user.name']}"}
        file = root / path.removeprefix("/webhdfs/v1").lstrip("/")
        if not file.exists():
            return build_remote_error(404, "FileNotFoundException")
        if query["op"] == "LISTSTATUS_BATCH":  # as before Hadoop 2.9
            return build_remote_error(400, "IllegalArgumentException")
        if query["op"] == "LISTSTATUS":
            statuses = [
                {"pathSuffix": child.name, "type": "DIRECTORY" if child.is_dir() else "FILE"}
                for child in (file.iterdir() if file.is_dir() else ())
            ]
            file_status = {"pathSuffix": "", "type": "FILE"}
            return {"FileStatuses": {"FileStatus": statuses if file.is_dir() else [file_status]}}
        if "datanode" not in query:
            return 307, b"", {"Location": "?op=OPEN&datanode=1"}
        return file.read_bytes()

    return handle_request
