"""An S3 server on the loopback interface: SeaweedFS, with its data in a temporary folder."""

import contextlib
import http.client
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench import cache

BUCKET = "bench"
_SERVICES = "master", "volume", "filer", "s3"
_SECONDS_TO_START = 60


def program() -> str:
    if (found := shutil.which("weed")) is None:
        raise SystemExit("this part needs `weed` on the PATH: install seaweedfs from conda-forge")
    return found


def options(port: int) -> dict[str, Any]:
    """Requests are signed, as for a real bucket, though this server takes any."""
    return {
        "endpoint": f"http://127.0.0.1:{port}",
        "region": "us-east-1",
        "access_key_id": "dummy",
        "secret_access_key": "dummy",
        "client_options": {"allow_http": True},
    }


def _free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        taken = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in taken]


def _makes_bucket(port: int) -> bool:
    with (
        contextlib.suppress(OSError),
        contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection,
    ):
        connection.request("PUT", f"/{BUCKET}")
        return connection.getresponse().status in (200, 409)
    return False


@contextlib.contextmanager
def running() -> Iterator[int]:
    """Yields the port of S3."""
    flags = [f"{service}.port{kind}" for service in _SERVICES for kind in ("", ".grpc")]
    ports = dict(zip(flags, _free_ports(len(flags)), strict=True))
    cache.place("").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache.place("")) as folder:
        command = [program(), "server", f"-dir={folder}", "-s3", "-s3.port.iceberg=0"]
        command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
        command += ["-master.volumeSizeLimitMB=1024", "-volume.max=100", "-volume.minFreeSpace=0"]
        command += [f"-{flag}={port}" for flag, port in ports.items()]
        command += [f"-{each}.localSocket={folder}/{each}.sock" for each in ("filer", "s3")]
        log = Path(folder, "log")
        with (
            log.open("w") as output,
            subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as server,
        ):
            try:
                deadline = time.monotonic() + _SECONDS_TO_START
                while not _makes_bucket(ports["s3.port"]):
                    if server.poll() is not None or time.monotonic() > deadline:
                        raise SystemExit(f"SeaweedFS did not start:\n{log.read_text()[-2000:]}")
                    time.sleep(0.2)
                yield ports["s3.port"]
            finally:
                server.kill()


def upload(folder: Path, name: str, port: int) -> None:
    from obstore.store import from_url

    store = from_url(f"s3://{BUCKET}/{name}", **options(port))
    for file in folder.rglob("*"):
        if file.is_file():
            store.put(str(file.relative_to(folder)), file)
