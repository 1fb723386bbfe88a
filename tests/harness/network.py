"""What stands between a coordinator and those who call it, all on loopback."""

import socket
import socketserver
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import grpc  # type: ignore[import-untyped]

from harness.loopback import BackgroundServer


class Tunnel(BackgroundServer):
    """Carries TCP to one port, and counts it. With `connect` it is an HTTP proxy to that port alone."""

    def __init__(self, server_port: int, *, bytes_a_second: float = 1e12, connect: bool = False) -> None:
        super().__init__(("127.0.0.1", 0), _Carrier)
        self.port, self.server_port = self.server_address[1], server_port
        self.bytes_a_second, self.connect = bytes_a_second, connect
        self.sizes: list[int] = []
        self.requests: list[str] = []


class _Carrier(socketserver.StreamRequestHandler):
    server: Tunnel

    def handle(self) -> None:
        if self.server.connect:
            self.server.requests.append(b"".join(iter(self.rfile.readline, b"\r\n")).decode())
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with socket.create_connection(("127.0.0.1", self.server.server_port)) as onward:
            threading.Thread(target=self._carry, args=(onward, self.request), daemon=True).start()
            self._carry(self.request, onward)

    def _carry(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(25_000):
                self.server.sizes.append(len(data))
                sink.sendall(data)
                time.sleep(len(data) / self.server.bytes_a_second)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class _Passing:
    def __init__(self, channel: Any) -> None:
        self.channel = channel

    def service(self, call: Any) -> Any:
        headers = [(name, value) for name, value in call.invocation_metadata if name != "user-agent"]

        def pass_on(requests: Iterator[bytes], context: Any) -> Iterator[bytes]:
            context.send_initial_metadata(())
            try:
                yield from self.channel.stream_stream(call.method)(requests, metadata=headers)
            except grpc.RpcError as error:
                context.abort(error.code(), error.details())

        return grpc.stream_stream_rpc_method_handler(pass_on)


@contextmanager
def grpc_proxy(server_port: int) -> Iterator[str]:
    """Ends HTTP/2 on both sides, as an ingress does, so it answers pings itself. Gives its URL."""
    patient = [("grpc.http2.max_ping_strikes", 0), ("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(f"127.0.0.1:{server_port}", patient) as channel:
        server = grpc.server(ThreadPoolExecutor(32), [_Passing(channel)], options=patient)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            server.stop(0)
