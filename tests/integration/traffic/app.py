"""An app for the tests of routes. TERM ends it at once, whatever it is doing."""

import hashlib
import http.server
import itertools
import json
import os
import time
from urllib.parse import parse_qsl, urlsplit

VERSION = os.environ["VERSION"]
FAIL_ONE_IN = int(os.environ.get("FAIL_ONE_IN", 0))
DELAY = float(os.environ.get("DELAY", 0))
BLOCK = b"x" * 65536
numbers = itertools.count(1)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def begin(self, status, length):
        self.send_response(status)
        self.send_header("Content-Length", str(length))
        self.end_headers()

    def answer(self, status, text):
        self.begin(status, len(text))
        self.wfile.write(text.encode())

    def read_body(self):
        left = int(self.headers.get("Content-Length", 0))
        while left > 0 and (part := self.rfile.read(min(left, 65536))):
            left -= len(part)
            yield part
        while self.headers.get("Transfer-Encoding"):
            size = int(self.rfile.readline(), 16)
            yield self.rfile.read(size + 2)[:-2]
            if size == 0:
                return

    def serve(self):
        url = urlsplit(self.path)
        action, query = url.path.rsplit("/", 1)[-1], dict(parse_qsl(url.query))
        if action == "health":
            self.answer(500 if os.path.exists(f"sick-{VERSION}") else 200, "")
        elif action == "echo":
            digest = hashlib.sha256()
            for part in self.read_body():
                digest.update(part)
            headers = {name.lower(): ", ".join(self.headers.get_all(name)) for name in self.headers}
            self.answer(200, json.dumps({"path": self.path, "headers": headers, "sha256": digest.hexdigest()}))
        elif action == "download":
            self.begin(200, int(query["blocks"]) * len(BLOCK))
            for _ in range(int(query["blocks"])):
                self.wfile.write(BLOCK)
                time.sleep(float(query.get("pause", 0)))
        elif action == "wait":
            self.begin(200, 10)
            self.wfile.write(b"begun")
            while not os.path.exists("go-on"):
                time.sleep(0.02)
            self.wfile.write(b"ended")
        elif action == "hang":
            time.sleep(600)
        elif action == "break":
            with open("broken-off", "a") as file:
                print(self.command, file=file)
            self.close_connection = True
        else:
            time.sleep(DELAY)
            fails = os.path.exists("database-is-down") or (FAIL_ONE_IN and next(numbers) % FAIL_ONE_IN == 0)
            self.answer(500 if fails else 200, VERSION)

    do_GET = do_POST = serve


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, *_):
        pass


Server(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
