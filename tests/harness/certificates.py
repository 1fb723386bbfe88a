"""Certificates of the kinds that `openssl` makes, and TLS for a loopback server."""

import ssl
from pathlib import Path

from harness.environment import clean_environment, program
from harness.loopback import LoopbackServer
from harness.processes import run

LEAF = "basicConstraints=CA:FALSE"
AUTHORITY = "basicConstraints=critical,CA:TRUE"


class Certificate:
    """For 127.0.0.1. Without an issuer it is signed by itself."""

    def __init__(
        self, path: Path, *extensions: str, issuer: "Certificate | None" = None, curve: str = "P-256"
    ) -> None:
        self.path, self.key = path.with_suffix(".pem"), path.with_suffix(".key")
        command: list[str | Path] = [program("openssl"), "req", "-x509", "-nodes", "-config", "/dev/null"]
        command += ["-newkey", "ec", "-pkeyopt", f"ec_paramgen_curve:{curve}", "-subj", f"/CN={path.name}"]
        command += ["-out", self.path, "-keyout", self.key]
        if issuer:
            command += ["-CA", issuer.path, "-CAkey", issuer.key]
        if not any(extension.startswith("subjectAltName") for extension in extensions):
            extensions += ("subjectAltName=IP:127.0.0.1",)
        command += [word for extension in extensions for word in ("-addext", extension)]
        result = run(command, path.parent, clean_environment())
        assert result.code == 0, result.text

    def secure(self, server: LoopbackServer) -> ssl.SSLContext:
        """Makes a server that has not started show this certificate."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.path, self.key)
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        server.url = server.url.replace("http:", "https:")
        return context
