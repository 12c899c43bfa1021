"""Servers on the loopback interface: moto's S3, a web server for a folder, and Dask."""

import http.client
import itertools
import logging
import re
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from datetime import timedelta
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

sys.path.append(str(Path(__file__).resolve().parents[3]))

from bench.remote.proxy import FAULTS, Proxy

__all__ = [
    "FAULTS",
    "KEY_ID",
    "PAGE",
    "S3",
    "SECRET",
    "Proxy",
    "WebServer",
    "dask_cluster",
    "impatient",
]

KEY_ID, SECRET = "dummy-key-id", "dummy-secret-key"
PAGE = 25  # names in one answer to a listing
_BUCKET = "bucket"
_MOTO = f"""
import logging, os, sys, threading
os.environ["MOTO_S3_DEFAULT_MAX_KEYS"] = "{PAGE}"
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server
logging.getLogger("werkzeug").setLevel(logging.ERROR)
app, lock = create_backend_app("s3"), threading.Lock()
def one_at_a_time(*request):  # moto's conditions are not atomic
    with lock:
        return list(app(*request))
server = make_server("127.0.0.1", 0, one_at_a_time, threaded=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.port, flush=True)
sys.stdin.read()
"""


def impatient(silence="10s", retries=10):
    """Return storage_options that hardly pause between tries."""
    backoff = {"init_backoff": timedelta(milliseconds=2), "max_backoff": timedelta(milliseconds=10)}
    return {
        "client_options": {"read_timeout": silence},
        "retry_config": {"max_retries": retries, "backoff": backoff},
    }


def dask_cluster(folder, **options):
    import distributed

    return distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        local_directory=str(folder),
        silence_logs=logging.CRITICAL,
        **options,
    )


class S3:
    """One bucket, in a process that ends with this one."""

    def __init__(self, port):
        self.port = port
        self._numbers = itertools.count()

    @classmethod
    @contextmanager
    def running(cls):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-c", _MOTO], **pipes) as process:
            try:
                port = int(process.stdout.readline())
                connection = http.client.HTTPConnection("127.0.0.1", port)
                connection.request("PUT", f"/{_BUCKET}")
                assert connection.getresponse().status == 200
                connection.close()
                yield cls(port)
            finally:
                process.kill()

    def options(self, proxy=None):
        """With these, no client looks for credentials elsewhere."""
        return {
            "endpoint": f"http://127.0.0.1:{(proxy or self).port}",
            "region": "us-east-1",
            "access_key_id": KEY_ID,
            "secret_access_key": SECRET,
        }

    def new_url(self):
        return f"s3://{_BUCKET}/{next(self._numbers)}/data.zarr"

    def store(self, url):
        """Return obstore's own store of what lies below a URL."""
        from obstore.store import from_url

        return from_url(url, **self.options(), client_options={"allow_http": True})

    def keys(self, url):
        return sorted(each["path"] for each in self.store(url).list().collect())

    def upload(self, folder):
        """Return the URL of a copy."""
        store = self.store(url := self.new_url())
        for file in folder.rglob("*"):
            if file.is_file():
                store.put(str(file.relative_to(folder)), file.read_bytes())
        return url

    def upload_file(self, file):
        self.store(url := self.new_url().rpartition("/")[0]).put(file.name, file.read_bytes())
        return f"{url}/{file.name}"

    def download(self, url, folder):
        store = self.store(url)
        for key in self.keys(url):
            (folder / key).parent.mkdir(parents=True, exist_ok=True)
            (folder / key).write_bytes(store.get(key).bytes())
        return folder


class _Files(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def _answer(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in [("Content-Length", len(body)), *headers]:
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        file = self.server.folder / unquote(urlsplit(self.path).path).lstrip("/")
        if not file.is_file():
            return self._answer(404)
        facts = file.stat()
        size, headers = facts.st_size, self.server.stamps(facts.st_mtime_ns)
        asked = re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))
        if not (asked and self.server.serves_ranges):
            return self._answer(200, file.read_bytes(), headers)
        first, last = asked.groups()
        start = int(first) if first else max(0, size - int(last))
        end = min(size, int(last) + 1) if first and last else size
        if start >= end:
            return self._answer(416)
        headers.append(("Content-Range", f"bytes {start}-{end - 1}/{size}"))
        with file.open("rb") as stream:
            stream.seek(start)
            return self._answer(206, stream.read(end - start), headers)

    do_HEAD = do_GET


class WebServer(ThreadingHTTPServer):
    """Serves the files below a folder, and cannot list them."""

    request_queue_size = 256

    def __init__(self, folder, serves_ranges=True):
        super().__init__(("127.0.0.1", 0), _Files)
        self.folder, self.serves_ranges, self.port = folder, serves_ranges, self.server_port
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def stamps(self, modified):
        """Return the headers that tell the versions of a file apart."""
        return [("ETag", f'"{modified}"'), ("Last-Modified", formatdate(0, usegmt=True))]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def url(self, path, proxy=None):
        return f"http://127.0.0.1:{(proxy or self).port}/{path.relative_to(self.folder)}"
