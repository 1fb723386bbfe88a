"""Servers on loopback, in a thread. The one for HTTP hands each request to one method."""

import socketserver
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Self


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: str
    headers: Message
    body: bytes


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


class BackgroundServer(socketserver.ThreadingTCPServer):
    """Serves inside a `with` block."""

    daemon_threads = True

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()


class LoopbackServer(BackgroundServer, HTTPServer, ABC):
    request_queue_size = 1024

    def __init__(self, host: str = "127.0.0.1") -> None:
        """Another `host` is for a test's own container network."""
        super().__init__((host, 0), Handler)
        self.url = f"http://{host}:{self.server_port}"

    @abstractmethod
    def answer(self, request: Request) -> Reply:
        """Runs on the connection's own thread."""


class Handler(BaseHTTPRequestHandler):
    server: LoopbackServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # Tests kill clients in mid-request on purpose.
        with suppress(ConnectionError):
            super().handle()

    def _serve(self) -> None:
        path, _, query = self.path.partition("?")
        reply = self.server.answer(Request(self.command, path, query, self.headers, self._body()))
        # Without a Date header, which a provider would copy into the state.
        self.send_response_only(reply.status)
        usual = {"Content-Type": "application/json", "Content-Length": str(len(reply.body))}
        for name, value in (usual | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)

    def _body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self._exactly(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline() or self._exactly(1), 16):
            chunks.append(self._exactly(size + 2)[:size])
        self.rfile.readline()
        return b"".join(chunks)

    def _exactly(self, size: int) -> bytes:
        data = self.rfile.read(size)
        if len(data) < size:
            raise ConnectionResetError("the request was cut short")
        return data

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_LOCK = do_UNLOCK = _serve
