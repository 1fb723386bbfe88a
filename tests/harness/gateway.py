"""A TCP relay on loopback that forgets connections without telling the server, as a NAT gateway does."""

import select
import socket
import socketserver
from contextlib import suppress

from harness.loopback import BackgroundServer


class ForgetfulGateway(BackgroundServer):
    def __init__(self, server_port: int) -> None:
        self.generation = 0
        self.forgotten: list[socket.socket] = []
        super().__init__(("127.0.0.1", 0), _Relay)
        self.port, self.server_port = self.server_address[1], server_port

    def forget(self) -> None:
        """A client that uses its connection again finds it closed."""
        self.generation += 1

    def server_close(self) -> None:
        super().server_close()
        for connection in self.forgotten:
            connection.close()


class _Relay(socketserver.BaseRequestHandler):
    server: ForgetfulGateway

    def handle(self) -> None:
        born = self.server.generation
        with (
            suppress(ConnectionError),
            socket.create_connection(("127.0.0.1", self.server.server_port)) as onward,
        ):
            other = {self.request: onward, onward: self.request}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                if born != self.server.generation:
                    self.server.forgotten.append(onward.dup())
                    return
                other[source].sendall(data)
