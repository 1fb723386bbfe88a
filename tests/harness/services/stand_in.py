"""A server that plays hosts under `.test`. Clients reach it as their proxy, and it forwards nothing."""

import json
import ssl
import threading
from abc import abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from harness.certificates import AUTHORITY, LEAF, Certificate
from harness.environment import Environment
from harness.loopback import Handler, LoopbackServer, Reply, Request


def reply(document: Any, status: int = 200) -> Reply:
    return Reply(status, json.dumps(document).encode())


def fields(text: str | bytes) -> dict[str, str]:
    """Of a query or a form."""
    return dict(parse_qsl(text if isinstance(text, str) else text.decode(), keep_blank_values=True))


class StandIn(LoopbackServer):
    """`env` leads a client to it. It answers one request at a time."""

    def __init__(self, folder: Path, *hosts: str) -> None:
        super().__init__()
        self.RequestHandlerClass = _Tunnel
        folder.mkdir(parents=True)
        authority = Certificate(folder / "authority", AUTHORITY)
        names = ",".join(f"DNS:{host}" for host in hosts)
        own = Certificate(folder / "server", LEAF, f"subjectAltName={names}", issuer=authority)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(own.path, own.key)
        self.env: Environment = {"HTTPS_PROXY": self.url, "SSL_CERT_FILE": str(authority.path)}
        self._turn = threading.Lock()

    def answer(self, request: Request) -> Reply:
        with self._turn:
            return self.serve(request)

    @abstractmethod
    def serve(self, request: Request) -> Reply: ...


class _Tunnel(Handler):
    server: StandIn

    def do_CONNECT(self) -> None:
        self.send_response_only(200)
        self.end_headers()
        self.close_connection = True
        with suppress(OSError), self.server.tls.wrap_socket(self.connection, server_side=True) as inner:
            Handler(inner, self.client_address, self.server)
