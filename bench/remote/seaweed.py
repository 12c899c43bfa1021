"""An S3 server on the loopback interface: SeaweedFS, with its data in a temporary folder."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.harness import cache

BUCKET = "bench"
_KEY = "dummy"
_SERVICES = "master", "volume", "filer", "s3"
_SECONDS_TO_START = 60


def program() -> str:
    if (found := shutil.which("weed")) is None:
        raise SystemExit("this part needs `weed` on the PATH: install seaweedfs from conda-forge")
    return found


def options(port: int) -> dict[str, Any]:
    return {
        "endpoint": f"http://127.0.0.1:{port}",
        "region": "us-east-1",
        "access_key_id": _KEY,
        "secret_access_key": _KEY,
        "client_options": {"allow_http": True},
    }


def _free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        taken = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in taken]


def _store(name: str, port: int, **others: Any) -> Any:
    from obstore.store import from_url

    return from_url(f"s3://{BUCKET}/{name}", **options(port), **others)


def _takes_objects(port: int) -> bool:
    """The first upload makes the bucket."""
    from obstore.exceptions import BaseError

    with contextlib.suppress(BaseError, OSError):
        _store("", port, retry_config={"max_retries": 0}).put("ready", b"yes")
        return True
    return False


def _command(folder: str, ports: dict[str, int]) -> list[str]:
    return [
        *(program(), "server", f"-dir={folder}", "-s3", "-s3.port.iceberg=0"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
        *("-master.volumeSizeLimitMB=1024", "-volume.max=100", "-volume.minFreeSpace=0"),
        *(f"-{flag}={port}" for flag, port in ports.items()),
    ]


@contextlib.contextmanager
def running() -> Iterator[int]:
    """Yields the port of S3."""
    flags = [f"{service}.port{kind}" for service in _SERVICES for kind in ("", ".grpc")]
    ports = dict(zip(flags, _free_ports(len(flags)), strict=True))
    account = os.environ | {"AWS_ACCESS_KEY_ID": _KEY, "AWS_SECRET_ACCESS_KEY": _KEY}
    cache.place("").mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=cache.place("")) as folder,
        (log := Path(folder, "log")).open("w") as output,
    ):
        command = _command(folder, ports)
        server = subprocess.Popen(command, cwd=folder, env=account, stdout=output, stderr=output)
        try:
            deadline = time.monotonic() + _SECONDS_TO_START
            while not _takes_objects(ports["s3.port"]):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"SeaweedFS did not start:\n{log.read_text()[-2000:]}")
                time.sleep(0.5)
            yield ports["s3.port"]
        finally:
            server.kill()
            server.wait()
            for port in ports.values():
                for left in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                    left.unlink()


def upload(folder: Path, name: str, port: int) -> None:
    store = _store(name, port)
    for file in folder.rglob("*"):
        if file.is_file():
            store.put(str(file.relative_to(folder)), file)
