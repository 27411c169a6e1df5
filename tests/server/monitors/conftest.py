import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


@pytest.fixture
def receiver():
    """A webhook on loopback. It answers with `.statuses`, then 200, and keeps `.bodies`.

    `.requests` has each one's time, headers and bytes. Replies carry `.reply_headers`.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.requests.append((time.time(), self.headers, body))
            server.bodies.append(json.loads(body))
            self.send_response(server.statuses.pop(0) if server.statuses else 200)
            for header in server.reply_headers.items():
                self.send_header(*header)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies, server.statuses, server.requests, server.reply_headers = [], [], [], {}
        server.url = f"http://127.0.0.1:{server.server_port}/secret-path"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
