"""A web server on the loopback address, for inputs that are URLs."""

import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import zlib
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from unittest import mock


class Request(NamedTuple):
    """`path` includes the query, `size` is the bytes of the body, and `busy` counts the requests
    that were being answered when it came, itself included."""

    method: str
    path: str
    status: int
    size: int
    busy: int


class Host(str):
    """`host:port`, with the log of what was asked of it."""

    log: Path

    def requests(self):
        return [Request(*json.loads(line)) for line in self.log.read_text("utf-8").splitlines()]

    def bytes_sent(self):
        return sum(request.size for request in self.requests())

    def clear_log(self):
        self.log.write_text("")


@contextmanager
def serving(folder, delay=0.0, fail_every=0, failure=503, needs="", only=""):
    """Gives a `Host`. The server is a process, because GDAL may hold the GIL while it waits.

    Each answer takes `delay` seconds. Every `fail_every`-th request whose first line or headers
    match `only` gets the status `failure`, or with "drop" no answer and with "cut" half of one.
    A request whose first line and headers do not hold the text `needs` gets a 403. One whose URL
    holds `etag` gets an ETag. With the `failure` "login" it is sent to /login, a web page. A POST is
    answered with the file that its body's `token` names.
    """
    with tempfile.TemporaryDirectory() as scratch:
        (log := Path(scratch, "log")).touch()
        settings = json.dumps([str(log), delay, fail_every, failure, needs, only])
        command = [sys.executable, "-I", __file__, settings]
        with (
            mock.patch.dict(os.environ, no_proxy="127.0.0.1"),
            subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server,
        ):
            try:
                host = Host(f"127.0.0.1:{int(server.stdout.readline())}")
                host.log = log
                yield host
            finally:
                server.kill()


class _Ranges(SimpleHTTPRequestHandler):
    """GDAL reads a file in parts, which the standard handler does not serve."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        log, delay, fail_every, failure, needs, only = self.server.settings
        self.server.busy.add(self)
        busy = len(self.server.busy)
        time.sleep(delay)
        self.server.busy.discard(self)
        asked, path = f"{self.requestline}\n{self.headers}", Path(self.translate_path(self.path))
        fails = fail_every and re.search(only, asked) and next(self.server.count) % fail_every == 0
        status, first, length, headers = 200, 0, 0, {"Accept-Ranges": "bytes"}
        if self.command == "POST":
            path = Path(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["token"])
        if failure == "login":
            fails, path = False, Path(__file__).with_name("login.html")
        if failure == "login" and self.path != "/login":
            status, headers = 302, {"Location": "/login"}
        elif fails and failure != "cut":
            status = 0 if failure == "drop" else failure
        elif needs not in asked:
            status = 403
        elif not path.is_file():
            status = 404
        else:
            length = whole = path.stat().st_size
            headers["Last-Modified"] = self.date_time_string(path.stat().st_mtime)
            if "etag" in self.path:
                headers["ETag"] = f'"{zlib.crc32(path.read_bytes())}"'
            if wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
                first, last = int(wanted[1]), min(int(wanted[2] or whole), whole - 1)
                status, length = (206, last + 1 - first) if first < whole else (416, 0)
                headers["Content-Range"] = f"bytes {first}-{last}/{whole}"
        size = 0 if self.command == "HEAD" else length // 2 if fails else length
        with open(log, "a") as file:
            file.write(json.dumps([self.command, self.path, status, size, busy]) + "\n")
        self.close_connection |= bool(fails and failure in ("drop", "cut"))
        if status:
            self.send_response(status)
            for name, value in (headers | {"Content-Length": str(length)}).items():
                self.send_header(name, value)
            self.end_headers()
        if size:
            with open(path, "rb") as file:
                self.connection.sendfile(file, first, size)

    do_HEAD = do_POST = do_GET

    def log_message(self, *_):
        """The log would put the requests' queries on the stderr that tests read."""


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        """Clients hang up when they have read enough."""


if __name__ == "__main__":
    with _Server(("127.0.0.1", 0), _Ranges) as listener:
        listener.settings, listener.count = json.loads(sys.argv[1]), itertools.count(1)
        listener.busy = set()
        print(listener.server_port, flush=True)
        listener.serve_forever()
