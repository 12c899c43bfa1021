"""An HTTP proxy on the loopback interface that delays requests, and spoils some of them."""

import os
import random
import re
import socket
import struct
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from fcntl import F_SETPIPE_SZ, fcntl
from io import BufferedReader
from typing import NamedTuple, Self

# A request may get 503, a reset, silence, or half of the answer and then silence or the end.
FAULTS = ("fail", "reset", "stall", "stall in body", "cut")
# Further ones: "lose" drops the server's answer, "trickle" spreads it, and these answer as S3 does.
_STATUS = {
    "fail": ("503 Service Unavailable", "SlowDown"),
    "deny": ("403 Forbidden", "AccessDenied"),
    "other region": ("301 Moved Permanently", "PermanentRedirect"),
    "idle": ("400 Bad Request", "RequestTimeout"),
    "malformed": ("400 Bad Request", "AuthorizationHeaderMalformed"),
    "unpaid": ("400 Bad Request", "UserProjectMissing"),  # this one as Google Cloud does
}
_LENGTH = re.compile(rb"^content-length: *(\d+)", re.IGNORECASE | re.MULTILINE)
_PIPE_BYTES = 1 << 20
_TRICKLE_PIECES = 12
TRICKLE_SECONDS = 0.6


class Request(NamedTuple):
    method: str
    target: str
    head: str


def _read_request(stream: BufferedReader) -> tuple[Request, bytes] | None:
    head = b""
    while (line := stream.readline()) != b"\r\n":
        if not line:
            return None
        head += line
    length = _LENGTH.search(head)
    method, target, _ = head.decode().split(" ", 2)
    return Request(method, target, head.decode()), stream.read(int(length[1]) if length else 0)


def _shut(connection: socket.socket) -> None:
    """Unlike closing, this wakes its readers, and works though a forked child has a copy."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def _pump(server: socket.socket, client: socket.socket) -> None:
    """Answers pass through a pipe, so that they are never copied."""
    outlet, inlet = os.pipe()
    with suppress(OSError):
        fcntl(inlet, F_SETPIPE_SZ, _PIPE_BYTES)
    with suppress(OSError):
        while count := os.splice(server.fileno(), inlet, _PIPE_BYTES):
            while count:
                count -= os.splice(outlet, client.fileno(), count)
    os.close(outlet)
    os.close(inlet)
    _shut(client)


class Proxy:
    """`delay` and `fault`, which names what a request suffers, may be changed while it runs."""

    def __init__(self, server_port: int, delay: float = 0) -> None:
        self.delay = delay
        self.fault: Callable[[Request], str | None] = lambda _: None
        self.requests: list[Request] = []
        self.spoiled: list[str] = []
        self._server_port = server_port
        self._clients: set[socket.socket] = set()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=512)
        self.port: int = self._listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for connection in self._listener, *self._clients.copy():
            _shut(connection)
        self._listener.close()

    def spoil(self, share: float, faults: Sequence[str] = FAULTS, seed: int = 0) -> None:
        rng = random.Random(seed)
        self.fault = lambda _: rng.choice(faults) if rng.random() < share else None

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self._clients.add(client)
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _connect(self) -> socket.socket:
        server = socket.create_connection(("127.0.0.1", self._server_port))
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return server

    def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError), client.makefile("rb") as stream, self._connect() as server:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            pump = threading.Thread(target=_pump, args=[server, client], daemon=True)
            pump.start()
            try:
                self._forward(stream, client, server)
            finally:
                _shut(server)
                pump.join()
        self._clients.discard(client)

    def _forward(
        self, stream: BufferedReader, client: socket.socket, server: socket.socket
    ) -> None:
        while taken := _read_request(stream):
            request, body = taken
            self.requests.append(request)
            if self.delay:
                time.sleep(self.delay)
            if fault := self.fault(request):
                self.spoiled.append(fault)
                self._suffer(fault, request, body, client)
                return
            server.sendall(f"{request.head}\r\n".encode() + body)

    def _whole_answer(self, request: Request, body: bytes) -> bytes:
        with self._connect() as server, server.makefile("rb") as stream:
            server.sendall(f"{request.head}Connection: close\r\n\r\n".encode() + body)
            return stream.read()

    def _suffer(self, fault: str, request: Request, body: bytes, client: socket.socket) -> None:
        if fault in _STATUS:
            # As S3 does with a wrong signature, it repeats the request.
            status, code = _STATUS[fault]
            text = f"<Error><Code>{code}</Code><Request>{request.head}</Request></Error>"
            head = f"HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {len(text)}"
            client.sendall(f"{head}\r\n\r\n{text * (request.method != 'HEAD')}".encode())
        elif fault == "reset":
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        elif fault == "lose":
            self._whole_answer(request, body)
        elif fault == "trickle":
            head_bytes, gap, rest = self._whole_answer(request, body).partition(b"\r\n\r\n")
            client.sendall(head_bytes + b"\r\nConnection: close" + gap)
            step = len(rest) // _TRICKLE_PIECES + 1
            for start in range(0, len(rest), step):
                time.sleep(TRICKLE_SECONDS / _TRICKLE_PIECES)
                client.sendall(rest[start : start + step])
        elif fault != "stall":
            answer = self._whole_answer(request, body)
            client.sendall(answer[: (answer.find(b"\r\n\r\n") + 4 + len(answer) - 1) // 2])
        if fault.startswith("stall"):
            client.recv(1)  # until the client gives up
